// record_release FOLDER: stores each job's program, its results, and a snapshot taken halfway.
// record_loader.py adds the Python package's part.
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>

#include "released/jobs_since_1_1.h"
#include "support/onnx_writer.h"

namespace sluice::released {
namespace {

void write_onnx_model() {
  constexpr int kWidth = 64;
  std::vector<float> weights(kWidth * kWidth);
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] = static_cast<float>(i * i % 23) / 64 - 0.15F;
  std::ofstream("inputs/net.onnx", std::ios::binary)
      << onnx_file::Graph()
             .input("x", {DType::kFloat32, {-1, kWidth}})
             .weight("w", Tensor({kWidth, kWidth}, weights))
             .op("MatMul", {"x", "w"}, {"product"})
             .op("Tanh", {"product"}, {"y"})
             .output("y")
             .model();
}

void write_inputs(Executor& executor) {
  constexpr int kRows = 60;
  std::filesystem::create_directory("inputs");
  std::ofstream table("inputs/table.csv");
  table << "label,x\n";
  std::vector<float> pairs;
  for (int row = 0; row < kRows; ++row) {
    table << "\"row, " << row % 7 << "\"," << row * 0.25 << '\n';
    pairs.insert(pairs.end(), {static_cast<float>(row % 5), static_cast<float>(row) / 8});
  }
  save_tensor("inputs/rows.npy", Tensor({kRows, 2}, pairs));
  executor.run(save_state(), {}, {.seed = kSeed});
  executor.run(save_sequence_state(), {}, {.seed = kSeed});
  write_onnx_model();
}

void save_halfway(Executor& executor, const Program& program, const std::filesystem::path& folder) {
  std::promise<Run*> started;
  Run run = executor.start(
      program, {},
      {.seed = kSeed,
       .on_print = [&](std::string_view) { started.get_future().get()->save_and_stop(); },
       .checkpoint = {.folder = folder}});
  started.set_value(&run);
  try {
    run.wait();
  } catch (const Cancelled& stopped) {
    std::cout << stopped.what() << '\n';
    return;
  }
  throw Error(folder.string() + ": the job ended before its snapshot");
}

void record_running_sums(Executor& executor) {
  const RunningSums job;
  Run run = executor.start(RunningSums::program(), job.feeds(),
                           {.checkpoint = {.folder = RunningSums::kFolder}});
  for (const int64_t number : {1, 2, 3}) job.in.send({number});
  job.out.recv();
  job.out.recv();
  run.save_and_stop();
  if (!run.was_saved()) run.wait();
}

void record(const std::filesystem::path& folder) {
  if (!std::filesystem::create_directory(folder)) throw Error("a release is recorded only once");
  std::filesystem::current_path(folder);
  Executor executor({.workers = 2});
  write_inputs(executor);
  record_running_sums(executor);
  for (const Job& job : jobs_since_1_1()) {
    const std::string file = job.name + "/" + job.program_file;
    std::filesystem::create_directory(job.name);
    job.build().save(file, {.weights_beside = job.weights_beside});
    const Program program = Program::load(file);
    save_halfway(executor, program, job.name);
    NamedTensors results;
    for (const auto& [name, value] :
         executor.run(program, {}, {.seed = kSeed, .on_print = [](std::string_view) {}})) {
      results.emplace_back(name, value.tensor());
    }
    save_group(job.name + "/results.safetensors", results);
  }
}

}  // namespace
}  // namespace sluice::released

int main(int argc, char** argv) try {
  if (argc != 2) throw sluice::Error("usage: record_release FOLDER");
  sluice::released::record(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
