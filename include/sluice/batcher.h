// Serving many clients with one model. A request is a message of tensors followed by a channel for
// the reply. The batcher sends that channel one message, or closes it to refuse the request.
#pragma once

#include <vector>

#include "sluice/builder.h"

#pragma GCC visibility push(default)
namespace sluice {

struct ServeOptions {
  /// The most requests in a batch.
  Operand size = 32;
  /// How long the first request of a batch waits for others. With 0, a batch takes only those that
  /// are waiting already.
  Operand deadline_ms = 1;
  /// How long a reply waits for a client whose channel has no room. Other clients do not wait.
  Operand patience_ms = 1000;
  /// An optional channel whose messages replace `weights`, which come from Builder::var() or
  /// param(). A request that is sent after an update is served with it. It may be closed.
  Var updates;
  std::vector<Var> weights;
};

/// The elements of a channel of requests, for Builder::channel(), Type::channel() or a Channel.
/// The types are those of one request and one reply, without the batch's axis.
std::vector<Type> request_elements(std::vector<Type> inputs, std::vector<Type> outputs);

/// Serves in the current block until `requests` is closed and empty. `model` takes the inputs
/// stacked along a new first axis, and returns outputs with a row for each request. It runs as a
/// go body does, on copies of outer variables.
///
/// If requests do not stack or the model fails, each is tried alone, and only those
/// that fail again are refused, with a warning.
void serve(const Var& requests, const Function& model, const ServeOptions& options = {},
           Origin origin = {});

/// Sends a request and waits for its outputs. A refusal or a closed batcher fails the run.
std::vector<Var> ask(const Var& requests, const std::vector<Operand>& inputs, Origin origin = {});
/// As ask(), but a refusal, a closed batcher or inputs of the wrong sizes set `ok` to false.
Attempt try_ask(const Var& requests, const std::vector<Operand>& inputs, Origin origin = {});

}  // namespace sluice
#pragma GCC visibility pop
