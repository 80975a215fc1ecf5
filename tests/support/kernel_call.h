// Runs one kernel as the executor would, without a program.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "kernels/context.h"
#include "kernels/registry.h"
#include "kernels/signature.h"
#include "kernels/widened.h"
#include "sluice/error.h"
#include "tensor/type_rules.h"

namespace sluice {

inline void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << to_string(Type(tensor.dtype(), tensor.shape())) << ' ' << to_string(tensor);
}

// Does everything on the calling thread. Pieces run last to first, since no order is promised.
class InlineHost final : public KernelHost {
 public:
  uint64_t seed() const override { return run_seed; }
  double now_ms() const override { return clock_ms; }
  int workers() const override { return worker_count; }
  void progress(std::string_view line) override { progress_lines.emplace_back(line); }
  void warn(std::string_view message) override { warnings.emplace_back(message); }
  bool stopping() const override { return stop; }
  BufferPool* pool() override { return nullptr; }
  Workspace& workspace() override { return workspace_; }
  void charge(int64_t /*work*/) override {}
  void parallel_for(int64_t pieces, Piece piece) override {
    pieces_run += pieces;
    while (pieces > 0) piece(--pieces, workspace_);
  }

  uint64_t run_seed = 0;
  double clock_ms = 0;
  int worker_count = 1;
  bool stop = false;
  int64_t pieces_run = 0;
  std::vector<std::string> progress_lines;
  std::vector<std::string> warnings;

 private:
  Workspace workspace_;
};

// The type of a tensor, or of a list of them. An empty list is taken to hold FLOAT32 scalars.
inline Type type_of_value(const Value& value) {
  if (value.kind() != Type::Kind::kList) return {value.tensor().dtype(), value.tensor().shape()};
  if (value.items().empty()) return Type::list(DType::kFloat32);
  Type item = type_of_value(value.items()[0]);
  for (const Value& other : value.items()) item = widen(item, type_of_value(other));
  return Type::list(item);
}

inline void compute_call(const Kernel& kernel, const ResolvedCall& call, KernelContext& context) {
  const std::shared_ptr<const Kernel> wrapper = widened_kernel(kernel, call);
  (wrapper ? *wrapper : kernel).compute(context);
}

// Checks the call against the kernel's signature, computes it, and expects results of the inferred
// types. An argument that nothing else refers to may be overwritten. Throws what the kernel throws.
// `results` is how many variables the op assigns, for kernels that let the op decide.
inline std::vector<Value> call_all(KernelHost& host, std::string_view name, std::vector<Value> args,
                                   const Attributes& attributes = {}, size_t results = 0) {
  const Kernel& kernel = Registry::builtin()->kernel(name);
  std::vector<TypedOperand> operands;
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_resource = args[i].kind() == Type::Kind::kResource;
    operands.push_back(
        {"arg" + std::to_string(i),
         is_resource ? Type::resource(arg_spec(kernel, i).resource) : type_of_value(args[i])});
  }
  const ResolvedCall resolved =
      resolve_call(kernel, operands, attributes, std::vector<std::optional<Type>>(results));
  std::vector<Value> out(resolved.results.size());
  KernelContext context(host, resolved.context.attrs, args, out);
  compute_call(kernel, resolved, context);
  for (size_t i = 0; i < out.size(); ++i) {
    const Type& inferred = resolved.results[i];
    EXPECT_TRUE(out[i].has_value() && out[i].kind() == inferred.kind()) << name << " result " << i;
    if (!inferred.is_tensor()) continue;
    EXPECT_TRUE(compatible(type_of_value(out[i]), inferred))
        << name << " gave " << to_string(type_of_value(out[i])) << " but inferred "
        << to_string(inferred);
  }
  return out;
}

inline std::vector<Value> call_all(std::string_view name, std::vector<Value> args,
                                   const Attributes& attributes = {}, size_t results = 0) {
  InlineHost host;
  return call_all(host, name, std::move(args), attributes, results);
}

// The first result, which is a tensor.
inline Tensor call(std::string_view name, std::vector<Value> args,
                   const Attributes& attributes = {}) {
  return call_all(name, std::move(args), attributes).at(0).tensor();
}

// The message with which the call fails, or "" if it does not.
inline std::string call_error(std::string_view name, std::vector<Value> args,
                              const Attributes& attributes = {}) {
  try {
    call_all(name, std::move(args), attributes);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace sluice
