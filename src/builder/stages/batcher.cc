#include "sluice/batcher.h"

#include <algorithm>

#include "builder/core/scopes.h"
#include "builder/stages/attempt.h"
#include "builder/stages/emit.h"
#include "program/emitter.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Of one request and its reply.
struct RequestTypes {
  RequestTypes(const Var& requests, Origin origin) {
    const Type& type = requests.type();
    const std::vector<Type>& elements = type.elements();
    if (elements.size() >= 2 && elements.back().kind() == Type::Kind::kChannel) {
      inputs.assign(elements.begin(), elements.end() - 1);
      outputs = elements.back().elements();
    }
    if (inputs.empty() || !std::ranges::all_of(inputs, &Type::is_tensor) ||
        !std::ranges::all_of(outputs, &Type::is_tensor)) {
      refuse_at(origin,
                "a request must be tensors and then a channel of tensors for the reply, "
                "but the requests are " +
                    to_string(type));
    }
  }

  std::vector<Type> inputs;
  std::vector<Type> outputs;
};

class Server {
 public:
  Server(const Var& requests, const Function& model, const ServeOptions& options, Origin origin)
      : b_(requests.builder()),
        at_caller_(b_, origin),
        requests_(requests),
        model_(model),
        options_(options),
        origin_(origin),
        types_(requests, origin),
        inputs_(b_, types_.inputs, origin),
        replies_(b_, {Type::channel(types_.outputs)}, origin),
        count_(b_.var(0).named("gathered")),
        serving_(b_.var(true).named("serving")),
        updating_(b_.var(true).named("updating")) {
    if (options.updates.has_value() == options.weights.empty()) {
      refuse_at(origin, "a batcher needs both updates and weights, or neither");
    }
  }

  void serve() const {
    const Var size = checked_range(b_, options_.size, "the batch size", 1, {}, origin_);
    // The scope waits for replies that are still on their way.
    b_.scope([&] {
      b_.while_loop([&] { return serving_; },
                    [&] {
                      gather(size);
                      answer_all();
                    });
    });
  }

 private:
  void gather(const Var& size) const {
    const Var due = b_.var(0, DType::kFloat64).named("due_ms");
    const auto accept = [&](const std::vector<Var>& message) {
      inputs_.append({message.begin() + 1, message.end() - 1});
      replies_.append({message.back()});
      count_.assign(count_ + 1);
    };
    const auto on_request = [&](const std::vector<Var>& message) {
      serving_.assign(message[0]);
      b_.if_else(serving_, [&] { accept(message); }, [&] { b_.break_loop(); });
      b_.if_else(count_ == 1, [&] {
        due.assign(b_.apply("now") + building::as_real(b_, options_.deadline_ms));
      });
    };
    const auto has_room = [&] { return count_ < size; };
    b_.while_loop(has_room, [&] {
      // Updates come first, so that no request overtakes one that was sent before it.
      std::vector<Case> cases;
      if (options_.updates.has_value()) cases.push_back(update_case());
      cases.push_back(Case::try_recv(requests_, on_request));
      const Var wait = due - b_.apply("now");
      cases.push_back(Case::timeout(wait, [&] { b_.break_loop(); }).when(count_ > 0));
      b_.select(cases, {.prioritized = true});
    });
  }

  Case update_case() const {
    const std::vector<Type> weights = types_of(options_.weights);
    if (!std::ranges::equal(options_.updates.type().elements(), weights, compatible)) {
      refuse_at(origin_, "the weights are " + describe_types(weights) + ", but the updates are " +
                             to_string(options_.updates.type()));
    }
    const auto on_update = [this](const std::vector<Var>& message) {
      updating_.assign(message[0]);
      b_.if_else(updating_, [&] {
        for (size_t i = 1; i < message.size(); ++i) options_.weights[i - 1].assign(message[i]);
      });
    };
    return Case::try_recv(options_.updates, on_update).when(updating_);
  }

  // One loop tries the whole batch and then each request, so that the model is emitted only once.
  void answer_all() const {
    const Var first = b_.var(0).named("first");
    const Var count = b_.var(count_).named("count");
    const auto unanswered = [&] { return first < count_; };
    b_.while_loop(unanswered, [&] {
      const Attempt outputs = attempt(
          b_, "model", stacked_types(types_.outputs, origin_),
          [&] { return run_model(first, count); }, origin_);
      const auto answer = [&] {
        b_.repeat(count, [&](Var row) {
          reply(replies_.at(first + row)[0], gather_rows(outputs.values, row, origin_));
        });
        first.assign(first + count);
      };
      const auto refuse = [&] {
        b_.try_close(replies_.at(first)[0]);
        first.assign(first + 1);
      };
      b_.if_else(outputs.ok, answer,
                 [&] { b_.if_else(count == 1, refuse, [&] { count.assign(1); }); });
    });
    inputs_.clear();
    replies_.clear();
    count_.assign(0);
  }

  // Checks all that could make a reply fail, while a failure is still survivable.
  std::vector<Var> run_model(const Var& first, const Var& count) const {
    const Tuples part(b_, types_.inputs, origin_);
    b_.if_else(count == 1, [&] { part.append(inputs_.at(first)); }, [&] { part.assign(inputs_); });
    const std::vector<Var> outputs = model_(part.stack());
    const std::vector<Type> wanted = stacked_types(types_.outputs, origin_);
    if (outputs.empty() || !std::ranges::equal(types_of(outputs), wanted, compatible)) {
      refuse_at(origin_, "the model returns " + describe_types(types_of(outputs)) +
                             ", but a batch of replies is " + describe_types(wanted));
    }
    checked_range(b_, b_.apply("row_count", as_operands(outputs)),
                  "the number of rows that the model returned", count, count, origin_);
    std::vector<Var> checked;
    checked.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      checked.push_back(apply("check_shape", {outputs[i]}, {{"shape", wanted[i].shape()}}));
    }
    return checked;
  }

  // A client may be slow, gone, or not yet receiving, so the batcher itself never waits for one.
  void reply(const Var& client, const std::vector<Var>& values) const {
    const auto offer = [&](const Case& otherwise) {
      b_.select(
          {Case::try_send(client, as_operands(values), [](Var) {}, {.is_copy = true}), otherwise});
    };
    offer(Case::otherwise([&] {
      b_.go("late_reply",
            [&] { offer(Case::timeout(options_.patience_ms, [&] { b_.try_close(client); })); });
    }));
  }

  Builder& b_;
  OriginScope at_caller_;
  const Var& requests_;
  const Function& model_;
  const ServeOptions& options_;
  Origin origin_;
  RequestTypes types_;
  Tuples inputs_;
  Tuples replies_;
  Var count_;
  Var serving_;
  Var updating_;
};

std::vector<Operand> request_of(std::vector<Operand> inputs, const Var& reply) {
  inputs.emplace_back(reply);
  return inputs;
}

}  // namespace

std::vector<Type> request_elements(std::vector<Type> inputs, std::vector<Type> outputs) {
  inputs.push_back(Type::channel(std::move(outputs)));
  return inputs;
}

void serve(const Var& requests, const Function& model, const ServeOptions& options, Origin origin) {
  requests.builder().keep_private(options.weights, origin);
  Server(requests, model, options, origin).serve();
}

std::vector<Var> ask(const Var& requests, const std::vector<Operand>& inputs, Origin origin) {
  Builder& b = requests.builder();
  const OriginScope at_caller(b, origin);
  const Var reply = b.channel(RequestTypes(requests, origin).outputs, 1).named("reply");
  b.send(requests, request_of(inputs, reply), {.is_copy = true});
  const Attempt outputs = b.try_recv(reply);
  b.if_else(!outputs.ok, [&] { b.fail("the batcher refused the request"); });
  return outputs.values;
}

Attempt try_ask(const Var& requests, const std::vector<Operand>& inputs, Origin origin) {
  Builder& b = requests.builder();
  const OriginScope at_caller(b, origin);
  const RequestTypes types(requests, origin);
  const Var reply = b.channel(types.outputs, 1).named("reply");
  // A send of the wrong sizes would fail the run, even with an `ok`.
  const Var ok = b.var(true);
  for (size_t i = 0; i < std::min(inputs.size(), types.inputs.size()); ++i) {
    if (inputs[i].is_number() || !has_fixed_size(types.inputs[i])) continue;
    ok.assign(ok &&
              b.try_apply("check_shape", {inputs[i]}, {{"shape", types.inputs[i].shape()}}).ok);
  }
  b.if_else(ok,
            [&] { ok.assign(b.try_send(requests, request_of(inputs, reply), {.is_copy = true})); });
  b.if_else(!ok, [&] { b.close(reply); });
  return b.try_recv(reply);
}

}  // namespace sluice
