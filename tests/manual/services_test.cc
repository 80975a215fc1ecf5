// Runs the C++ examples of docs/services.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, ServiceAnswersTheHost) {
  using sluice::Run;  // testing::Test has a member of that name.
#include "services/start.inc"
  EXPECT_EQ(answer, 42);
}

TEST_F(Example, ServiceSelectTakesTheCaseThatIsReady) {
  const Channel input({DType::kInt64}), output({DType::kInt64}, 1);
  output.send({7});
  std::vector<int64_t> answers;
#include "services/select.inc"
  EXPECT_THAT(answers, testing::ElementsAre(7));
}

TEST_F(Example, ServiceResumesWithoutLosingOrRepeatingAMessage) {
  using sluice::Run;
  Builder b;
  const Var in = b.param("input", Type::channel({DType::kInt64}));
  const Var out = b.param("output", Type::channel({DType::kInt64}));
  b.for_each(in, [&](Var x) { b.send(out, {2 * x}); });
  b.close(out);
  const Program program = b.build();
  Executor executor;
  const std::vector<int64_t> journal{1, 2, 3, 4};
  std::vector<int64_t> answers;
  {
    const Channel input({DType::kInt64}), output({DType::kInt64}, 8);
    Run run = executor.start(program, {{"input", input}, {"output", output}},
                             {.checkpoint = {.folder = "saved"}});
    input.send({journal[0]});
    input.send({journal[1]});
    answers.push_back(output.recv().values.at(0).item<int64_t>());
#include "services/stop.inc"
  }
#include "services/resume.inc"
  input.close();
  while (const auto message = output.recv()) answers.push_back(message.values[0].item<int64_t>());
  run.wait();
  EXPECT_THAT(answers, testing::ElementsAre(2, 4, 6, 8));
}

}  // namespace
}  // namespace sluice
