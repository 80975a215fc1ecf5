// Times a link and plain MPI_Send and MPI_Recv alternately, on two ranks.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "sluice/distributed.h"
#include "sluice/executor.h"
#include "sluice/mpi.h"
#include "sluice/ops.h"

namespace {

using sluice::Builder;
using sluice::DType;
using sluice::Var;

constexpr int kTensorBytes = 1 << 20;
constexpr int kTensors = 1000;
constexpr int kRoundTrips = 2000;
constexpr int kWeights = 235'146;  // Of fashion_mlp.
constexpr int kSteps = 200;
constexpr int kRounds = 5;

double plain_seconds(const std::function<void()>& work) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  work();
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime() - start;
}

double program_seconds(sluice::Executor& executor, const std::function<void(Builder&)>& work) {
  Builder b;
  barrier(b, "start");
  const Var start = b.apply("now");
  work(b);
  barrier(b, "end");
  b.result("ms", b.apply("now") - start);
  return executor.run(b.build())["ms"].item<double>() / 1000;
}

void pass(int from, int rank, std::vector<char>& buffer, int bytes) {
  rank == from
      ? MPI_Send(buffer.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD)
      : MPI_Recv(buffer.data(), bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void stream(Builder& b) {
  const std::vector<sluice::Type> tensor{{DType::kFloat32, {-1}}};
  const auto send = [&] {
    const Var out = link_to(b, "tensors", 1, tensor);
    const Var ones = fill(b, 1.0, {kTensorBytes / sizeof(float)});
    b.repeat(kTensors, [&] { b.send(out, {ones}, {.is_copy = true}); });
    b.close(out);
  };
  b.if_else(rank(b) == 0, send, [&] { b.for_each(link_from(b, "tensors", 0, tensor), [] {}); });
}

void ping_pong(Builder& b) {
  const Var out = link_to(b, "ball", 1 - rank(b), {DType::kInt64});
  const Var in = link_from(b, "ball", 1 - rank(b), {DType::kInt64});
  b.if_else(rank(b) == 0, [&] { b.send(out, {0}); });
  b.repeat(kRoundTrips, [&] { b.send(out, {b.recv(in)}); });
}

void reduce_gradients(Builder& b) {
  const Var gradients = fill(b, 1.0, {kWeights});
  b.repeat(kSteps, [&] { all_reduce("gradients", gradients); });
}

void measure() {
  const sluice::Communicator ranks = sluice::from_mpi(MPI_COMM_WORLD);
  sluice::Executor executor({.communicator = ranks});
  const int rank = ranks.rank();
  std::vector<char> buffer(kTensorBytes, 1);
  const auto plain_stream = [&] {
    for (int i = 0; i < kTensors; ++i) pass(0, rank, buffer, kTensorBytes);
  };
  const auto plain_ping_pong = [&] {
    for (int i = 0; i < 2 * kRoundTrips; ++i) pass(i % 2, rank, buffer, sizeof(int64_t));
  };
  constexpr double kGigabytes = 1e-9 * kTensorBytes * kTensors;
  constexpr double kToHopMicroseconds = 1e6 / (2 * kRoundTrips);
  std::map<std::string, std::vector<double>> figures;
  for (int round = 0; round < kRounds; ++round) {
    figures["mpi_gb_per_s"].push_back(kGigabytes / plain_seconds(plain_stream));
    figures["link_gb_per_s"].push_back(kGigabytes / program_seconds(executor, stream));
    figures["mpi_us"].push_back(kToHopMicroseconds * plain_seconds(plain_ping_pong));
    figures["link_us"].push_back(kToHopMicroseconds * program_seconds(executor, ping_pong));
    figures["all_reduce_us"].push_back(1e6 / kSteps * program_seconds(executor, reduce_gradients));
  }
  for (auto& [name, values] : figures) {
    std::ranges::sort(values);
    if (rank == 0) std::cout << name << " = " << values[kRounds / 2] << '\n';
  }
}

}  // namespace

int main() try {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  measure();
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
