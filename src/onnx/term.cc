#include "onnx/term.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernels/offline_host.h"
#include "kernels/registry.h"
#include "kernels/signature.h"
#include "kernels/widened.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::onnx {
namespace {

// In elements. Whatever else follows from constants is for the optimizer to fold.
constexpr int64_t kMostComputed = 64;
constexpr int64_t kMostFollowed = int64_t{2} * Shape::kMaxRank;

constexpr auto kMovingKernels =
    std::to_array<std::string_view>({"concat", "expand", "flatten", "gather", "reshape", "slice",
                                     "split", "squeeze", "transpose", "unsqueeze"});

bool holds_at_most(const Type& type, int64_t most) {
  const Shape& shape = type.shape();
  return type.is_tensor() &&
         std::ranges::all_of(shape, [&](int64_t size) { return size >= 0 && size <= most; }) &&
         std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>()) <=
             static_cast<double>(most);
}

bool can_follow(const Type& type) {
  return holds_at_most(type, kMostFollowed) && is_plain(type.dtype()) && !is_float(type.dtype());
}

Tensor natural_tensor(const Operand::Number& number) {
  return std::visit([](auto value) { return Tensor(value); }, number);
}

Operand operand_of(const Tensor& scalar, Origin origin) {
  if (scalar.dtype() == DType::kBool) return {scalar.item<bool>(), origin};
  if (is_float(scalar.dtype())) {
    return {convert_exactly(scalar, DType::kFloat64).item<double>(), origin};
  }
  return {convert_exactly(scalar, DType::kInt64).item<int64_t>(), origin};
}

// The kernel's own type rule leaves the length unknown. Returns -1 unless it is known and small.
int64_t range_length(const Terms& args) {
  const std::optional<double> start = args[0].real(), limit = args[1].real();
  const std::optional<double> step = args.size() > 2 ? args[2].real() : 1;
  if (!start || !limit || !step || std::max(std::abs(*start), std::abs(*limit)) > 1e9) return -1;
  const double length = std::ceil((*limit - *start) / *step);
  return length <= kMostComputed ? static_cast<int64_t>(std::max(length, 0.0)) : -1;
}

// Known scalars count as literals, so that the sizes which follow from them are known too.
ResolvedCall resolve_terms(const Kernel& kernel, const Terms& args, const Attributes& attributes) {
  std::vector<TypedOperand> operands;
  operands.reserve(args.size());
  for (const Term& arg : args) {
    operands.push_back({fmt::format("input {}", operands.size() + 1), arg.type(), arg.known()});
  }
  ResolvedCall call = resolve_call(kernel, operands, attributes);
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].type().is_scalar()) call.context.literals[i] = args[i].known();
  }
  call.results = kernel.infer(call.context);
  if (kernel.name == "range") call.results = {Type(args[0].dtype(), {range_length(args)})};
  return call;
}

// Returns nothing if the kernel fails; the error is then raised at run time, if the op is reached.
std::vector<Tensor> compute_now(const Kernel& kernel, const ResolvedCall& call, const Terms& args) {
  std::vector<Value> in, out(call.results.size());
  in.reserve(args.size());
  for (const Term& arg : args) in.emplace_back(arg.known());
  OfflineHost host;
  KernelContext context(host, call.context.attrs, in, out);
  try {
    const std::shared_ptr<const Kernel> widened = widened_kernel(kernel, call);
    (widened != nullptr ? *widened : kernel).compute(context);
  } catch (const Error& error) {
    if (is_out_of_memory(error)) throw;
    return {};
  }
  std::vector<Tensor> results;
  results.reserve(out.size());
  for (const Value& value : out) results.push_back(value.tensor());
  return results;
}

bool can_compute_now(const Kernel& kernel, const ResolvedCall& call, const Terms& args) {
  const auto is_small = [](const Type& type) { return holds_at_most(type, kMostComputed); };
  return kernel.effects == Effects::kNone && !call.context.attrs.has("auto_pad") &&
         std::ranges::all_of(args, [](const Term& arg) { return arg.known().has_value(); }) &&
         std::ranges::all_of(call.context.args, is_small) &&
         std::ranges::all_of(call.results, is_small);
}

Tensor counting_from(size_t first, const Shape& shape) {
  std::vector<int64_t> numbers(shape.count());
  std::iota(numbers.begin(), numbers.end(), static_cast<int64_t>(first));
  return {shape, numbers};
}

}  // namespace

Term::Term(const Operand::Number& number) : Term(Body{.known = natural_tensor(number)}) {
  body_->type = known().dtype();
  body_->is_number = true;
}

std::optional<int64_t> Term::integer() const {
  if (!known().has_value() || known().count() != 1) return {};
  if (dtype() == DType::kBool) return known().item<bool>() ? 1 : 0;
  if (!is_integer(dtype())) return {};
  return convert_exactly(known(), DType::kInt64).item<int64_t>();
}

std::optional<double> Term::real() const {
  if (const std::optional<int64_t> whole = integer()) return static_cast<double>(*whole);
  if (!known().has_value() || known().count() != 1 || !is_float(dtype())) return {};
  return convert_exactly(known(), DType::kFloat64).item<double>();
}

Writer& Term::writer() const {
  if (body_->writer == nullptr) fail("an op has only numbers as its operands");
  return *body_->writer;
}

Term Writer::constant(Tensor value) {
  const Type type(value.dtype(), value.shape());
  return Term({.writer = this, .type = type, .known = std::move(value)});
}

Term Writer::wrap(const Var& var) { return Term({.writer = this, .type = var.type(), .var = var}); }

Term Writer::new_list(DType dtype) {
  return Term({.writer = this, .type = Type::list(dtype), .is_new_list = true});
}

Term Writer::vector_of(Terms scalars, DType dtype) {
  if (scalars.empty()) return constant(Tensor::zeros(dtype, {0}));
  for (Term& scalar : scalars) {
    if (scalar.is_number()) scalar = constant(convert_exactly(scalar.known(), dtype));
    scalar = call("reshape", {scalar, 1});
  }
  return call("concat", scalars);
}

Term Writer::followed(const Type& type, Terms elements) {
  if (type.is_scalar()) return elements[0];
  if (!std::ranges::all_of(elements, [](const Term& one) { return one.known().has_value(); })) {
    return Term({.writer = this, .type = type, .elements = std::move(elements)});
  }
  Tensor whole = Tensor::zeros(type.dtype(), type.shape());
  visit_plain(type.dtype(), [&]<class T>() {
    std::ranges::transform(elements, whole.mutable_values<T>().begin(),
                           [](const Term& one) { return one.known().template item<T>(); });
  });
  return constant(whole);
}

Terms Writer::elements_of(const Term& term) {
  if (term.type().is_scalar()) return {term};
  if (!term.known().has_value()) return term.body_->elements;
  Terms elements;
  visit_plain(term.dtype(), [&]<class T>() {
    for (const T value : term.known().values<T>()) elements.push_back(constant(value));
  });
  return elements;
}

Var Writer::assemble(const Term& term) {
  const Term::Body& body = *term.body_;
  if (body.known.has_value()) return builder_.constant(body.known, origin);
  if (body.is_new_list) return var_of(term, body.type);
  std::vector<Operand> parts;
  parts.reserve(body.elements.size());
  for (const Term& element : body.elements) {
    parts.emplace_back(builder_.apply("reshape", {var_of(element), 1}, {}, origin));
  }
  std::vector<Operand> args{parts.size() == 1 ? parts[0]
                                              : builder_.apply("concat", parts, {}, origin)};
  if (term.rank() == 1) return args[0].var();
  args.insert(args.end(), term.shape().begin(), term.shape().end());
  return builder_.apply("reshape", args, {}, origin);
}

Var Writer::var_of(const Term& term) {
  Term::Body& body = *term.body_;
  if (!body.var || std::ranges::count(open_regions_, body.region) == 0) {
    body.var.emplace(assemble(term));
    body.region = open_regions_.back();
  }
  return *body.var;
}

Var Writer::var_of(const Term& term, const Type& type) {
  if (!term.is_new_list()) return var_of(term);
  if (type.kind() != Type::Kind::kList) fail("an empty sequence cannot be {}", to_string(type));
  const Type& item = type.elements()[0];
  return builder_.apply("sequence_empty", {}, {{"dtype", item.dtype()}, {"shape", item.shape()}},
                        origin);
}

// Runs the kernel on the elements' indices, to see where each ends up. Returns nothing if that is
// not possible.
Terms Writer::follow_moves(const Kernel& kernel, const Terms& args, const Attributes& attributes) {
  Terms all, numbered = args;
  for (size_t i = 0; i < args.size(); ++i) {
    if (arg_spec(kernel, i).role != Role::kAny) continue;
    if (!can_follow(args[i].type())) return {};
    const Terms elements = elements_of(args[i]);
    if (std::ssize(elements) != args[i].shape().count()) return {};
    numbered[i] = constant(counting_from(all.size(), args[i].shape()));
    all.insert(all.end(), elements.begin(), elements.end());
  }
  const ResolvedCall call = resolve_terms(kernel, numbered, attributes);
  if (!can_compute_now(kernel, call, numbered) || !std::ranges::all_of(call.results, can_follow)) {
    return {};
  }
  Terms results;
  for (const Tensor& numbers : compute_now(kernel, call, numbered)) {
    Terms elements;
    for (const int64_t number : numbers.values<int64_t>()) elements.push_back(all[number]);
    results.push_back(followed({args[0].dtype(), numbers.shape()}, std::move(elements)));
  }
  return results;
}

// Returns nothing unless an operand is followed, and the others are followed, known or scalars.
Term Writer::follow_elementwise(const Kernel& kernel, const Terms& args,
                                const Attributes& attributes, const Type& result) {
  const auto is_followed = [](const Term& arg) { return !arg.body_->elements.empty(); };
  if (!can_follow(result) || std::ranges::none_of(args, is_followed)) return {};
  std::vector<Terms> columns;
  for (const Term& arg : args) {
    if (!can_follow(arg.type())) return {};
    if (arg.rank() > 0 && !arg.known().has_value() && !is_followed(arg)) return {};
    Terms expanded{arg};
    expanded.insert(expanded.end(), result.shape().begin(), result.shape().end());
    columns.push_back(elements_of(call("expand", expanded)));
  }
  Terms elements;
  for (int64_t i = 0; i < result.shape().count(); ++i) {
    Terms scalars;
    for (const Terms& column : columns) scalars.push_back(column[i]);
    elements.push_back(call(kernel.name, scalars, attributes));
  }
  return followed(result, std::move(elements));
}

// A short list that is only appended to keeps its items, so that joining them gives known sizes.
Terms Writer::follow_list(const Kernel& kernel, const Terms& args, const Attributes& attributes) {
  Terms items = args.empty() || args[0].type().is_tensor() ? args : args[0].body_->items;
  if (kernel.name == "concat_from_sequence" && !items.empty() &&
      attributes.at("new_axis").ints == Integers{0}) {
    return {call("concat", items, {{"axis", attributes.at("axis")}})};
  }
  const bool appends = kernel.name == "sequence_insert" && args.size() == 2 && !items.empty();
  if (appends) items.push_back(args[1]);
  Terms results = emit(kernel, args, attributes);
  if ((appends || kernel.name == "sequence_construct") && std::ssize(items) <= kMostFollowed) {
    results[0].body_->items = std::move(items);
  }
  return results;
}

// A known scalar is written as a literal, if the literal is sure to resolve to the same dtype.
Terms Writer::emit(const Kernel& kernel, const Terms& args, const Attributes& attributes) {
  const auto is_literal = [](const Term& arg) {
    return arg.known().has_value() && arg.rank() == 0 && is_plain(arg.dtype());
  };
  bool has_leader = false;
  for (size_t i = 0; i < args.size(); ++i) {
    has_leader |= follows_dtypes(arg_spec(kernel, i).role) && !is_literal(args[i]);
  }
  std::vector<Operand> operands;
  for (size_t i = 0; i < args.size(); ++i) {
    const Role role = arg_spec(kernel, i).role;
    const bool keeps_dtype = follows_dtypes(role)
                                 ? std::exchange(has_leader, true)
                                 : role == Role::kInteger || role == Role::kIntegers ||
                                       role == Role::kReal || role == Role::kBool;
    operands.push_back(is_literal(args[i]) && keeps_dtype ? operand_of(args[i].known(), origin)
                                                          : Operand(var_of(args[i]), origin));
  }
  Terms results;
  for (const Var& var : builder_.apply_all(kernel.name, operands, attributes, {}, origin)) {
    results.push_back(wrap(var));
  }
  return results;
}

Terms Writer::call_all(std::string_view kernel_name, const Terms& args,
                       const Attributes& attributes) {
  spend();
  const Kernel& kernel = Registry::builtin()->kernel(kernel_name);
  if (!std::ranges::all_of(args, &Term::is_given)) fail("an input is missing");
  Terms typed = args;
  ResolvedCall resolved;
  try {
    std::optional<DType> shared;
    for (size_t i = 0; i < args.size() && !shared; ++i) {
      if (!args[i].is_number() && follows_dtypes(arg_spec(kernel, i).role)) {
        shared = args[i].dtype();
      }
    }
    for (size_t i = 0; i < args.size(); ++i) {
      if (!args[i].is_number()) continue;
      const bool shares = shared && follows_dtypes(arg_spec(kernel, i).role);
      typed[i] = constant(shares ? convert_exactly(args[i].known(), *shared) : args[i].known());
    }
    resolved = resolve_terms(kernel, typed, attributes);
  } catch (const Error& error) {
    if (is_out_of_memory(error)) throw;
    fail("kernel {}: {}", quote(kernel.name), error.what());
  }
  Terms results;
  if (can_compute_now(kernel, resolved, typed)) {
    for (Tensor& value : compute_now(kernel, resolved, typed)) {
      results.push_back(constant(std::move(value)));
    }
  } else if (std::ranges::count(kMovingKernels, kernel.name) > 0) {
    results = follow_moves(kernel, typed, attributes);
  } else if (kernel.elementwise != nullptr) {
    const Term result = follow_elementwise(kernel, typed, attributes, resolved.results[0]);
    if (result.is_given()) results = {result};
  }
  if (!results.empty()) return results;
  return kernel.name.find("sequence") != std::string::npos ? follow_list(kernel, typed, attributes)
                                                           : emit(kernel, typed, attributes);
}

Terms Writer::random_keys() {
  Terms keys;
  for (const Operand& key : builder_.random_keys(origin)) {
    keys.push_back(key.is_number() ? constant(natural_tensor(key.number())) : wrap(key.var()));
  }
  return keys;
}

void Writer::in_region(FunctionRef<void()> fill) {
  open_regions_.push_back(++regions_);
  try {
    fill();
  } catch (...) {
    open_regions_.pop_back();
    throw;
  }
  open_regions_.pop_back();
}

void Writer::spend() {
  if (++steps_ > limits::kOnnxSteps) {
    fail("translating the model takes more than the limit of {} steps", limits::kOnnxSteps);
  }
}

Terms call_all(std::string_view kernel, const Terms& args, const Attributes& attributes) {
  if (!std::ranges::all_of(args, &Term::is_given)) fail("an input is missing");
  const auto typed = std::ranges::find_if_not(args, &Term::is_number);
  return (typed != args.end() ? *typed : args.at(0)).writer().call_all(kernel, args, attributes);
}

Term call(std::string_view kernel, const Terms& args, const Attributes& attributes) {
  return call_all(kernel, args, attributes).at(0);
}

}  // namespace sluice::onnx
