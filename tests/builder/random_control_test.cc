// Random programs of nested loops, branches, jumps, calls and lists. Their gradients must be those
// of twins that are unrolled in C++, and agree with finite differences.
#include <numeric>
#include <optional>
#include <random>

#include "builder/core/absence.h"
#include "sluice/ops.h"
#include "support/built.h"

namespace sluice::built {
namespace {

struct RandomStatement {
  enum Kind {
    kMix,
    kCopy,
    kSwap,
    kConstant,
    kProduct,
    kRow,
    kWriteRow,
    kAppend,
    kItem,
    kPop,
    kJoin,
    kCall,
    kBreak,
    kContinue,
    kBranch,
    kRepeat,
    kWhile,
    kLoop,
    kScope,
    kRecompute,
  };

  Kind kind;
  int to, from, other;  // Of the variables.
  int number;
  std::vector<RandomStatement> body, otherwise;
};
using RandomStatements = std::vector<RandomStatement>;

constexpr int kRandomVariables = 4;

RandomStatements random_statements(std::mt19937& random, int depth, bool in_loop) {
  using enum RandomStatement::Kind;
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  RandomStatements statements(1 + below(4));
  for (RandomStatement& one : statements) {
    const bool nests = depth < 3 && below(5) < 2;
    const int kind = nests ? kBranch + below(6) : below(in_loop ? kBranch + 2 : kBreak);
    one.kind = static_cast<RandomStatement::Kind>(nests || kind < kBranch ? kind : kind - 2);
    for (int* variable : {&one.to, &one.from, &one.other}) *variable = below(kRandomVariables);
    one.number = below(12);
    const bool loops = one.kind == kRepeat || one.kind == kWhile || one.kind == kLoop;
    if (one.kind >= kBreak)
      one.body = random_statements(random, nests ? depth + 1 : 3, loops || (in_loop && nests));
    if (one.kind == kBranch) one.otherwise = random_statements(random, depth + 1, in_loop);
  }
  return statements;
}

// Every choice follows from a count of the statements that have run, which the twin knows.
class RandomControl {
 public:
  RandomControl(bool unrolled, bool fixed_sizes)
      : unrolled_(unrolled),
        matrix_(DType::kFloat64, fixed_sizes ? Shape{2, 2} : Shape{-1, -1}),
        clock_(b_.var(0)) {
    b_.block("squash", [&] {
      const Var x = b_.var(b_.param("x", matrix_), matrix_);
      const Var turns = b_.param("turns", DType::kInt64);
      b_.result("y", x);
      b_.repeat(3, [&](Var turn) {
        b_.if_else(turn == turns, [&] { b_.return_now(); });
        x.assign(sin(x));
        b_.result("y", x);
      });
    });
    for (int i = 0; i < kRandomVariables + 2; ++i) {
      inputs_.push_back(b_.param("x" + std::to_string(i), matrix_));
      if (i < kRandomVariables) vars_.push_back(b_.var(inputs_.back(), matrix_));
    }
    list_ = b_.var(apply("sequence_construct", {inputs_[0]}));
  }

  Program build(const RandomStatements& statements, int outputs) {
    emit(statements);
    Var loss = reduce_sum(sin(vars_[0]));
    if (outputs > 0) loss += reduce_sum(vars_[1] * vars_[2]);
    if (outputs > 1) loss += reduce_sum(sin(apply("concat_from_sequence", {list_})));
    b_.result("loss", loss);
    const std::vector<Var> first = gradients(loss, inputs_);
    b_.results("first", first);
    Var penalty = b_.constant(Tensor(0.0));
    for (size_t i = 0; i < first.size(); ++i) {
      const building::Absence absence = building::absence_of(first[i], {});
      b_.result("reached" + std::to_string(i), absence.unless != nullptr
                                                   ? Draft::of(b_).wrap(absence.unless)
                                                   : b_.constant(!absence.absent));
      penalty += reduce_sum(sin(first[i]));
    }
    if (second_order) b_.results("second", gradients(penalty, inputs_));
    return b_.build();
  }

  bool second_order = false;

 private:
  using Kind = RandomStatement::Kind;

  void emit(const RandomStatements& statements) {
    for (const RandomStatement& one : statements) {
      if (jump_) return;
      ++time_;
      clock_.assign(clock_ + 1);
      one.kind < Kind::kBreak ? compute(one) : steer(one);
    }
  }

  Var product(const Var& x, int form) {
    const Var& weight = inputs_[kRandomVariables];
    // The gradients of linear_grad and matmul_grad are tested with those kernels.
    if (second_order) return x * weight;
    if (form == 0) return apply("linear", {x, weight});
    if (form == 1) return apply("matmul", {x, weight});
    return form == 2 ? apply("matmul", {weight, x}) : apply("matmul", {x, transpose(weight)});
  }

  void compute(const RandomStatement& one) {
    const Var &to = vars_[one.to], &from = vars_[one.from], &other = vars_[one.other];
    const Var row = clock_ % 2;
    switch (one.kind) {
      case Kind::kMix:
        return to.assign(sin(from * other + to));
      case Kind::kCopy:
        return to.assign(from);
      case Kind::kSwap: {
        const Var old = b_.var(to);
        to.assign(from);
        return from.assign(old);
      }
      case Kind::kConstant:
        return to.assign(stop_gradient(zeros_like(from)) + 0.5);
      case Kind::kProduct:
        return to.assign(tanh(product(from, one.number % 4)));
      case Kind::kRow:
        if (one.number % 2 == 0) return to.assign(from * gather(inputs_.back(), row));
        return to.assign(from + slice(inputs_.back(), 1, row, row + 1));
      case Kind::kWriteRow:
        return to.assign(apply("scatter_slices", {to, row, gather(from, 0)}));
      case Kind::kAppend:
        if (one.number % 3 == 0) return list_.assign(apply("sequence_insert", {list_, from, -1}));
        return list_.assign(apply("sequence_insert", {list_, from}));
      case Kind::kItem:
        return to.assign(from * apply("sequence_at", {list_, -row}));
      case Kind::kPop:
        list_.assign(apply("sequence_insert", {list_, from}));
        return list_.assign(apply("sequence_erase", {list_, -2 * row}));
      case Kind::kJoin:
        return to.assign(
            reduce_mean(apply("concat_from_sequence", {list_}, {{"new_axis", 1}}), {.axes = {0}}));
      default:
        if (!unrolled_) return to.assign(b_.call("squash", {from, clock_ % 4})[0]);
        to.assign(from);
        for (int turn = 0; turn < time_ % 4; ++turn) to.assign(sin(to));
    }
  }

  void steer(const RandomStatement& one) {
    const auto body = [&] { emit(one.body); };
    if (one.kind == Kind::kScope) return b_.scope(body);
    if (one.kind == Kind::kRecompute) {
      unrolled_ ? body() : static_cast<void>(recompute([&](Var) { body(); }, {clock_}));
      return;
    }
    if (one.kind > Kind::kBranch) return loop(one);
    const auto then = [&] {
      body();
      if (one.kind == Kind::kBranch) return;
      if (unrolled_) jump_ = one.kind;
      if (!unrolled_) one.kind == Kind::kBreak ? b_.break_loop() : b_.continue_loop();
    };
    const auto otherwise = [&] { emit(one.otherwise); };
    if (!unrolled_) return b_.if_else((clock_ + one.number) % 3 == 0, then, otherwise);
    (time_ + one.number) % 3 == 0 ? then() : otherwise();
  }

  void loop(const RandomStatement& one) {
    if (unrolled_) {
      for (int left = (time_ + one.number) % 4; left > 0; --left) {
        emit(one.body);
        if (std::exchange(jump_, std::nullopt) == Kind::kBreak) break;
      }
      return;
    }
    const Var left = b_.var((clock_ + one.number) % 4);
    const auto turn = [&] {
      left.assign(left - 1);
      emit(one.body);
    };
    if (one.kind == Kind::kRepeat) return b_.repeat(b_.var(left), turn);
    if (one.kind == Kind::kWhile) return b_.while_loop([&] { return left > 0; }, turn);
    b_.loop([&] { b_.if_else(left > 0, turn, [&] { b_.break_loop(); }); });
  }

  Builder b_;
  bool unrolled_;
  Type matrix_;
  Var clock_;
  int time_ = 0;
  std::optional<Kind> jump_;
  std::vector<Var> inputs_, vars_;
  Var list_;
};

void check_random_control(Executor& executor, uint32_t seed) {
  std::mt19937 random(seed);
  const RandomStatements statements = random_statements(random, 0, false);
  const auto program = [&](bool unrolled) {
    RandomControl control(unrolled, seed % 2 == 0);
    control.second_order = seed % 5 == 0;
    return control.build(statements, static_cast<int>(seed % 3));
  };
  constexpr double kStep = 1e-6;
  Feeds feeds, ahead, behind;
  std::vector<std::vector<double>> directions;
  for (int i = 0; i < kRandomVariables + 2; ++i) {
    std::vector<double> at(4), &direction = directions.emplace_back(4), more(4), less(4);
    for (size_t j = 0; j < at.size(); ++j) {
      at[j] = random() * 0x1p-31 - 1;
      direction[j] = random() * 0x1p-31 - 1;
      more[j] = at[j] + kStep * direction[j];
      less[j] = at[j] - kStep * direction[j];
    }
    const std::string name = "x" + std::to_string(i);
    feeds[name] = Tensor({2, 2}, at);
    ahead[name] = Tensor({2, 2}, more);
    behind[name] = Tensor({2, 2}, less);
  }
  const Program looping = program(false);
  const Results got = executor.run(looping, feeds);
  for (const auto& [name, value] : executor.run(program(true), feeds)) {
    const Tensor &expected = value.tensor(), &actual = got[name].tensor();
    ASSERT_EQ(actual.shape(), expected.shape()) << name;
    if (expected.dtype() == DType::kBool) {
      ASSERT_EQ(actual.item<bool>(), expected.item<bool>()) << name;
      continue;
    }
    for (int64_t i = 0; i < expected.count(); ++i) {
      const double wanted = expected.values<double>()[i];
      ASSERT_NEAR(actual.values<double>()[i], wanted, 1e-9 * (1 + std::abs(wanted))) << name;
    }
  }
  double slope = 0;
  for (size_t i = 0; i < directions.size(); ++i) {
    const auto gradient = got["first." + std::to_string(i)].tensor().values<double>();
    slope = std::inner_product(gradient.begin(), gradient.end(), directions[i].begin(), slope);
  }
  const double rise = executor.run(looping, ahead)["loss"].item<double>() -
                      executor.run(looping, behind)["loss"].item<double>();
  ASSERT_NEAR(slope, rise / (2 * kStep), 1e-5 * (1 + std::abs(slope)));
}

TEST(SlowRandomControl, GradientsAreThoseOfTheUnrolledTwin) {
  Executor executor({.workers = 1});
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(check_random_control(executor, seed));
  }
}

}  // namespace
}  // namespace sluice::built
