// Serves a PaddlePaddle model to concurrent clients, whose requests the batcher gathers.
//
//     fluid_server MODEL FEED=FILE...
//
// Each row of the files is one request. The clients are threads, as the handlers of a server's
// connections would be.
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "sluice/batcher.h"
#include "sluice/channel.h"
#include "sluice/executor.h"
#include "sluice/fluid.h"
#include "sluice/tensor_files.h"

namespace {

using sluice::Channel;
using sluice::Program;
using sluice::Type;
using sluice::Value;
using sluice::Var;

constexpr size_t kClients = 8;

sluice::Shape row_shape(const sluice::Shape& batch) {
  if (batch.rank() == 0) throw sluice::InvalidInput("the model has a scalar, which is no batch");
  return sluice::Shape(std::span(batch.begin() + 1, batch.end()));
}

// A request and its reply are one row of the model's feeds and results.
std::vector<Type> row_types(const std::vector<Program::Variable>& batches) {
  std::vector<Type> rows;
  rows.reserve(batches.size());
  for (const Program::Variable& batch : batches) {
    rows.emplace_back(batch.type.dtype(), row_shape(batch.type.shape()));
  }
  return rows;
}

Program server_of(const Program& model, const Type& requests) {
  sluice::Builder b;
  b.include("model", model);
  const auto infer = [&](const std::vector<Var>& feeds) {
    return b.call("model", {feeds.begin(), feeds.end()});
  };
  serve(b.param("requests", requests), infer, {.size = kClients, .deadline_ms = 2});
  return b.build();
}

sluice::Tensor load_feed(const Program::Variable& feed, const std::vector<std::string>& arguments) {
  for (const std::string& word : arguments) {
    if (!word.starts_with(feed.name + "=")) continue;
    return sluice::load_tensor(word.substr(feed.name.size() + 1), {.type = feed.type});
  }
  throw sluice::InvalidInput("give " + feed.name + "=FILE");
}

template <class T>
sluice::Tensor row_of(const sluice::Tensor& batch, int64_t row, const sluice::Shape& shape) {
  const std::span<const T> values = batch.values<T>().subspan(row * shape.count(), shape.count());
  return {shape, std::vector<T>(values.begin(), values.end())};
}

// For each request, its row of each feed. Feeds are FLOAT32, or INT64 ids.
std::vector<std::vector<Value>> load_requests(const Program& model,
                                              const std::vector<std::string>& arguments) {
  std::vector<std::vector<Value>> requests;
  for (const Program::Variable& feed : model.params()) {
    const sluice::Tensor batch = load_feed(feed, arguments);
    if (requests.empty()) requests.resize(batch.shape()[0]);
    if (batch.shape()[0] != std::ssize(requests) || requests.empty()) {
      throw sluice::InvalidInput("the files must have as many rows, and at least one");
    }
    const auto cut = batch.dtype() == sluice::DType::kInt64 ? row_of<int64_t> : row_of<float>;
    for (int64_t row = 0; row < batch.shape()[0]; ++row) {
      requests[row].emplace_back(cut(batch, row, row_shape(batch.shape())));
    }
  }
  return requests;
}

// Any number of threads may call it at once.
std::string ask(const Channel& requests, std::vector<Value> inputs,
                const std::vector<Type>& outputs) {
  const Channel reply(outputs, 1);
  inputs.emplace_back(reply);
  requests.send(inputs);
  const Channel::Received answer = reply.recv();
  if (!answer) return " refused";
  std::string text;
  for (const Value& output : answer.values) text += " " + to_string(output);
  return text;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: " << argv[0] << " MODEL FEED=FILE...\n";
    return 2;
  }
  const Program model = sluice::import_fluid(argv[1]);
  const std::vector<Type> inputs = row_types(model.params()), outputs = row_types(model.results());
  const std::vector<std::vector<Value>> rows = load_requests(model, {argv + 2, argv + argc});

  const Channel requests(sluice::request_elements(inputs, outputs));
  sluice::Executor executor;
  sluice::Run server = executor.start(server_of(model, requests.type()), {{"requests", requests}});
  std::vector<std::string> answers(rows.size());
  {
    std::vector<std::jthread> clients;
    clients.reserve(kClients);
    for (size_t client = 0; client < kClients; ++client) {
      clients.emplace_back([&, client] {
        for (size_t row = client; row < rows.size(); row += kClients) {
          answers[row] = ask(requests, rows[row], outputs);
        }
      });
    }
  }
  requests.close();
  server.wait();
  for (size_t row = 0; row < answers.size(); ++row) {
    std::cout << "row " << row << ':' << answers[row] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
