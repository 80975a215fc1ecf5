// An application that answers requests on its own threads, while sluice gathers them into batches
// for one model. The model says which of three sites is nearest to a point.
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "sluice/batcher.h"
#include "sluice/channel.h"
#include "sluice/executor.h"
#include "sluice/ops.h"

namespace {

using sluice::Channel;
using sluice::DType;
using sluice::Tensor;
using sluice::Type;
using sluice::Var;

sluice::Program nearest_site_server(const Type& requests) {
  sluice::Builder b;
  const Var sites = b.constant(Tensor({3, 2}, {0.0F, 0.0F, 10.0F, 0.0F, 0.0F, 10.0F}));
  const auto model = [&](Var points) {
    const Var offsets = unsqueeze(points, 1) - sites;
    return arg_min(reduce_sum(offsets * offsets, {.axes = {2}}));
  };
  serve(b.param("requests", requests), model, {.size = 8, .deadline_ms = 2});
  return b.build();
}

// What the handler of a connection would do. Any number of threads may call it at once.
std::string handle(const Channel& requests, const std::vector<float>& point) {
  const Channel reply({DType::kInt64}, 1);
  requests.send({Tensor({std::ssize(point)}, point), reply});
  const Channel::Received answer = reply.recv(std::chrono::minutes(1));
  if (answer) return "site " + to_string(answer.values[0]);
  return answer.status == Channel::Status::kClosed ? "refused" : "timed out";
}

}  // namespace

int main() try {
  const Channel requests(sluice::request_elements({Type(DType::kFloat32, {-1})}, {DType::kInt64}));
  sluice::Executor executor;
  sluice::Run server =
      executor.start(nearest_site_server(requests.type()), {{"requests", requests}});

  // The third point has a coordinate too many, which is no concern of the other clients.
  const std::vector<std::vector<float>> points{{1, 2}, {9, -1}, {1, 2, 3}, {2, 8}, {7, 3}};
  std::vector<std::string> answers(points.size());
  {
    std::vector<std::jthread> clients;
    clients.reserve(points.size());
    for (size_t i = 0; i < points.size(); ++i) {
      clients.emplace_back([&, i] { answers[i] = handle(requests, points[i]); });
    }
  }
  requests.close();
  server.wait();
  for (size_t i = 0; i < answers.size(); ++i) {
    std::cout << "client " << i << ": " << answers[i] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
