#include "passes/random_tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>

#include "sluice/sluice.h"
#include "support/programs.h"
#include "tensor/type_rules.h"

namespace sluice::passes {
namespace {

using text::let;

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int below(int count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  std::string pick(std::initializer_list<const char*> names) {
    return names.begin()[below(static_cast<int>(names.size()))];
  }
  std::vector<double> reals(int64_t count, double least, double most) {
    std::vector<double> values(count);
    for (double& value : values) value = least + (most - least) * below(1 << 20) / (1 << 20);
    return values;
  }

 private:
  std::mt19937_64 random_;
};

std::string ints_attribute(const std::string& name, const std::string& values) {
  return fmt::format(R"( attrs {{ key: "{}" value {{ ints: [{}] }} }})", name, values);
}

std::string cast_to(const std::string& dtype) {
  return R"( attrs { key: "to" value { dtype: )" + dtype + " } }";
}

// Operands are drawn inside braces, which C++ evaluates in order.
class TensorProgram : Dice {
 public:
  using Dice::Dice;

  Program write(bool must_fail) {
    const bool knows_sizes = one_in(3);
    changes_sizes_ = !knows_sizes && one_in(2);
    std::string main;
    for (const char* name : {"a", "b", "c"}) {
      main += variable(name, {2, 4, 4, 4}, knows_sizes ? "2, 4, 4, 4" : "-1, 4, -1, -1");
    }
    for (const char* name : {"m", "n"})
      main += variable(name, {4, 4}, knows_sizes ? "4, 4" : "-1, 4");
    for (const char* name : {"k", "l"}) {
      main += fmt::format(
          R"(params {{ name: "{0}" type {{ dtype: INT64 shape: -1 }}
                       initial {{ dtype: INT64 shape: 3 ints: [{1}, 2, -3] }} }})",
          name, 1 + below(5));
      if (!one_in(3)) main += text::result(name, "dtype: INT64 shape: -1");
    }
    main += fixed("w", {4, 4, 3, 3}, -0.2, 0.2) + fixed("v", {4}, 0.5, 1.5) +
            fixed("z", {4, 1, 1}, 0.5, 1) + fixed("q", {4, 4}, -0.5, 0.5);
    main += R"(params { name: "all" type { dtype: INT64 } initial { dtype: INT64 ints: 99 } })";
    main += text::result("s") + text::set("s", "1") + text::set("t", "2") +
            text::create("box", 1, "dtype: FLOAT32 shape: [-1, 4, -1, -1]");
    main += ops("ops", 12 + below(20), 0);
    if (must_fail) main += let("t", "sub", {"s", "s"}) + let("s", "div", {"s", "t"});
    const std::string image = "dtype: FLOAT32 shape: [-1, 4, -1, -1]";
    const std::string fixed_image = "dtype: FLOAT32 shape: [2, 4, 4, 4]";
    return text::program(
        main, text::block("mix", text::param("x", image) + text::param("y", fixed_image) +
                                     text::result("x", image) + let("y", "tanh", {"y"}) +
                                     let("x", "mul", {"x", "y"})));
  }

 private:
  std::string tensor(const Shape& shape, double least, double most) {
    return fmt::format("dtype: FLOAT32 shape: [{}] floats: [{:.4f}]", fmt::join(shape, ", "),
                       fmt::join(reals(shape.count(), least, most), ", "));
  }

  std::string param(const char* name, const std::string& sizes, const std::string& initial) {
    return fmt::format(
               R"(params {{ name: "{}" type {{ dtype: FLOAT32 shape: [{}] }} initial {{ {} }} }})",
               name, sizes, initial) +
           "\n";
  }

  std::string variable(const char* name, const Shape& shape, const std::string& sizes) {
    const std::string declared = param(name, sizes, tensor(shape, -1, 1));
    return one_in(3) ? declared
                     : declared + text::result(name, "dtype: FLOAT32 shape: [" + sizes + "]");
  }

  // A constant, or else a param that nothing assigns.
  std::string fixed(const char* name, const Shape& shape, double least, double most) {
    const std::string values = tensor(shape, least, most);
    if (one_in(2)) return param(name, fmt::format("{}", fmt::join(shape, ", ")), values);
    return text::op("constant", fmt::format(R"(out: "{}" value {{ {} }})", name, values));
  }

  // Mostly the one that was written last, so that chains form.
  std::string image() { return one_in(3) ? pick({"a", "b", "c"}) : last_image_; }
  std::string matrix() { return pick({"m", "n"}); }
  std::string vector() { return pick({"k", "l"}); }
  std::string scalar() { return pick({"s", "t", "3", "1"}); }

  std::string on_images(const std::string& kernel, text::Names args, const std::string& more = "") {
    last_image_ = pick({"a", "b", "c"});
    return let(last_image_, kernel, args, more);
  }

  std::string image_op() {
    const std::string x = image();
    switch (below(14)) {
      case 0:
      case 1:
        return on_images("conv", {x, "w", "v"}, ints_attribute("pads", "1, 1, 1, 1"));
      case 2:
        return on_images("batch_normalization", {x, "v", "v", "v", "v"});
      case 3:
      case 4:
        return on_images(pick({"relu", "tanh", "sigmoid", "hard_swish", "assign"}), {x});
      case 5:
      case 6: {
        const std::string other = pick({"a", "b", "c", "z", "0.5", "1"});
        return on_images(pick({"add", "sub", "mul", "max"}), {x, other});
      }
      case 7:
        return on_images("clip", {x, "-2", "2"});
      case 8:
        return let("wide", "concat", {x, image()}, ints_attribute("axis", "1")) +
               on_images("slice", {"wide", "2", "6"}, ints_attribute("axes", "1"));
      case 9: {
        const std::string pooled =
            let("small", "max_pool", {x},
                ints_attribute("kernel_shape", "2, 2") + ints_attribute("strides", "2, 2"));
        // The slice hides the new sizes from the verifier, which would refuse a later misfit.
        if (changes_sizes_ && one_in(3)) {
          return pooled + on_images("slice", {"small", "0", "0", "all", "all"},
                                    ints_attribute("axes", "2, 3"));
        }
        return pooled + on_images("resize", {"small", "4", "4"}, ints_attribute("axes", "2, 3"));
      }
      case 10:
        return let("mean", "reduce_mean", {x},
                   ints_attribute("axes", "2, 3") + ints_attribute("keepdims", "1")) +
               on_images("sub", {x, "mean"});
      case 11:
        return let("doubles", "cast", {x}, cast_to("FLOAT64")) +
               on_images("cast", {"doubles"}, cast_to("FLOAT32"));
      case 12:
        return on_images("transpose", {x}, ints_attribute("perm", "0, 1, 3, 2"));
      default:
        return text::call("mix", {x, image()}, {x});
    }
  }

  std::string matrix_op() {
    const std::string out = matrix();
    switch (below(6)) {
      case 0:
        return let("flipped", "transpose", {pick({"q", "m"})}) +
               let(out, "matmul", {matrix(), "flipped"}) + let(out, "tanh", {out});
      case 1:
        return let(out, "linear", {matrix(), "q"});
      case 2:
        return let(out, "add", {matrix(), pick({"v", "m", "n", "q"})});
      case 3:
        return let("soft", "softmax", {"q"}) + let(out, "matmul", {matrix(), "soft"});
      default:
        return let(out, pick({"relu", "assign", "sigmoid", "neg"}), {matrix()});
    }
  }

  std::string integer_op() {
    const std::string kernel =
        one_in(12) ? pick({"div", "mod"}) : pick({"add", "sub", "mul", "max"});
    const std::string whole = vector(), one = pick({"s", "t"});
    switch (below(6)) {
      case 0:
        return let(whole, kernel, {vector(), vector()});
      case 1:
        return let(whole, kernel, {vector(), scalar()});
      case 2:
        return let(one, kernel, {scalar(), scalar()});
      case 3:
        return let(one, "size", {image()}, ints_attribute("axis", pick({"0", "1", "-1"})));
      case 4:
        return text::set(one, scalar());
      default:
        return text::print({one, whole});
    }
  }

  // Nothing in it moves a variable, since what is moved there may be gone afterwards.
  std::string contained(int depth) {
    const bool outer = std::exchange(only_copies_, true);
    std::string inside = ops("ops", 1 + below(4), depth + 1);
    const std::string whole = vector();
    inside += let("zeros", "sub", {whole, one_in(3) ? "9" : whole}) +
              let("unused", "div", {"zeros", "zeros"});
    inside += ops("ops", below(4), depth + 1);
    only_copies_ = outer;
    return text::contain(inside) + text::print({"ok", "why"});
  }

  std::string control_op(int depth) {
    switch (below(9)) {
      case 0:
      case 1: {
        const std::string test = let("holds", "less", {scalar(), scalar()});
        const std::string then = ops("then_ops", 1 + below(4), depth + 1);
        return test + text::op("if_else",
                               R"(cond: "holds" )" + then + ops("else_ops", below(3), depth + 1));
      }
      case 2:
      case 3: {
        const std::string count = pick({"0", "2", "3"});
        std::string body = ops("ops", 1 + below(5), depth + 1);
        if (one_in(3)) {
          body += let("leaves", "equal", {"i", "1"}) +
                  text::if_else("leaves", text::jump(pick({"BREAK", "CONTINUE"})));
        }
        return text::repeat(count, body + ops("ops", below(3), depth + 1));
      }
      case 4: {
        const std::string sent = image();
        return text::send("box", {sent}, one_in(2) || only_copies_ ? "is_copy: true" : "") +
               text::recv("box", {sent});
      }
      case 5:
        return text::scope(ops("ops", 1 + below(3), depth + 1));
      case 6:
      case 7:
        return contained(depth);
      default:
        return text::sleep("0");
    }
  }

  std::string ops(const std::string& field, int count, int depth) {
    std::string all;
    for (int i = 0; i < count; ++i) {
      const int kind = below(depth < 2 ? 10 : 8);
      all += kind < 5   ? image_op()
             : kind < 6 ? matrix_op()
             : kind < 8 ? integer_op()
                        : control_op(depth);
    }
    return field == "ops" ? all : in_field(field, all);
  }

  // Renames the outermost "ops".
  static std::string in_field(const std::string& field, const std::string& all) {
    std::string renamed;
    int open = 0;
    for (size_t at = 0; at < all.size(); ++at) {
      if (open == 0 && all.compare(at, 3, "ops") == 0) renamed += field.substr(0, field.size() - 3);
      open += (all[at] == '{' ? 1 : 0) - (all[at] == '}' ? 1 : 0);
      renamed += all[at];
    }
    return renamed;
  }

  std::string last_image_ = "a";
  bool only_copies_ = false;
  bool changes_sizes_ = false;
};

class Network : Dice {
 public:
  using Dice::Dice;

  Program write() {
    dtype_ = one_in(2) ? DType::kFloat32 : DType::kFloat64;
    trains_ = !one_in(4);
    const Shape given{2, 1 + below(3), 8, 9};
    inputs_.push_back(
        b_.param("x", Type(dtype_, one_in(2) ? given : Shape{-1, given[1], 8, 9}), values(given)));
    std::vector<Var> steps{inputs_[0]};
    for (int count = 2 + below(6); count > 0; --count) steps.push_back(layer(steps.back()));
    const Var features = one_in(2) ? flatten(steps.back()) : reduce_mean(steps.back(), {{2, 3}});
    const Var y = relu(apply("linear", {features, weight({3, features.type().shape()[1]})}));
    b_.result("y", y);
    if (one_in(4)) b_.result("inner", steps[below(static_cast<int>(steps.size()))]);
    if (one_in(5)) one_in(2) ? b_.sleep(0) : b_.print("rows", {size(y, 0)});
    if (trains_) b_.results("gradient", gradients(reduce_sum(y * y), inputs_));
    return b_.build();
  }

 private:
  Tensor values(const Shape& shape, double least = -0.5, double most = 0.5) {
    return convert_exactly(Tensor(shape, reals(shape.count(), least, most)), dtype_);
  }

  Var weight(const Shape& shape, double least = -0.5, double most = 0.5) {
    const Tensor tensor = values(shape, least, most);
    if (!trains_) return b_.constant(tensor);
    return inputs_.emplace_back(b_.param(fmt::format("w{}", inputs_.size()), tensor));
  }

  Var conv(const Var& x, int64_t filters) {
    const int64_t channels = x.type().shape()[1], side = one_in(2) ? 1 : 3, edge = side / 2;
    const int64_t groups = filters == channels && one_in(3) ? channels : 1;
    std::vector<Operand> args{x, weight({filters, channels / groups, side, side})};
    if (one_in(2)) args.emplace_back(weight({filters}));
    return apply("conv", args, {{"group", groups}, {"pads", Shape{edge, edge, edge, edge}}});
  }

  Var activated(const Var& x) { return one_in(4) ? x : one_in(4) ? hard_swish(x) : relu(x); }

  Var pooled(const Var& x) {
    if (x.type().shape()[2] < 4) return x;
    return apply(one_in(4) ? "average_pool" : "max_pool", {x},
                 {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}});
  }

  Var normalized(const Var& x) {
    const Shape each{x.type().shape()[1]};
    return apply_all("batch_normalization",
                     {x, weight(each, 0.5, 1), weight(each), b_.constant(values(each)),
                      b_.constant(values(each, 0.5, 2))},
                     {{"training_mode", trains_ && one_in(2)}, {"epsilon", 0.1}})[0];
  }

  Var layer(const Var& x) {
    const int64_t channels = x.type().shape()[1], filters = 2 + below(7);
    switch (below(9)) {
      case 0:
        return pooled(activated(conv(x, filters)));
      case 1:
        return activated(pooled(conv(x, filters)));
      case 2:
        return activated(normalized(conv(x, filters)));
      case 3:
        return activated(conv(activated(conv(x, filters)), channels) + x);
      case 4:
        return concat({activated(conv(x, filters)), x}, 1);
      case 5:
        return x * sigmoid(conv(reduce_mean(x, {{2, 3}, true}), channels));
      case 6: {
        const Var y = conv(x, filters);
        const Var scaled = y * weight({1, filters, 1, 1});
        return activated(scaled + weight({filters, 1, 1}));
      }
      case 7:
        return slice(conv(x, filters), 1, 0, 2);
      default:
        return softmax(conv(x, filters), 1);
    }
  }

  Builder b_;
  DType dtype_ = DType::kFloat32;
  bool trains_ = false;
  std::vector<Var> inputs_;
};

}  // namespace

Program random_tensor_program(uint64_t seed) { return TensorProgram(seed).write(seed % 20 == 13); }

Program random_network(uint64_t seed) { return Network(seed).write(); }

}  // namespace sluice::passes
