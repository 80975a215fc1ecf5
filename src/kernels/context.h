// What a running kernel sees.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <typeindex>
#include <unordered_map>

#include "base/function_ref.h"
#include "kernels/kernel.h"
#include "sluice/value.h"
#include "tensor/body.h"
#include "tensor/resource.h"

namespace sluice {

// At most one object of each type, made on first use: caches and scratch space. Not thread-safe.
class Workspace {
 public:
  template <class T>
  T& get() {
    std::shared_ptr<void>& object = objects_[typeid(T)];
    if (!object) object = std::make_shared<T>();
    return *static_cast<T*>(object.get());
  }

 private:
  std::unordered_map<std::type_index, std::shared_ptr<void>> objects_;
};

// The run that a kernel is part of.
class KernelHost {
 public:
  using Piece = FunctionRef<void(int64_t piece, Workspace& workspace)>;

  virtual uint64_t seed() const = 0;
  // Since the run began, by the scheduler's clock.
  virtual double now_ms() const = 0;
  virtual int workers() const = 0;
  virtual int rank() const { return 0; }
  virtual int rank_count() const { return 1; }
  virtual void progress(std::string_view line) = 0;
  virtual void warn(std::string_view message) = 0;
  // Whether the block has been told to stop. A kernel that may take seconds polls it, and throws
  // Cancelled.
  virtual bool stopping() const = 0;
  // A snapshot is refused once a file or folder that its run read has changed, unless the run
  // itself went on to write it.
  virtual void reads_file(const std::string& /*path*/) {}
  virtual void writes_file(const std::string& /*path*/) {}

  virtual BufferPool* pool() = 0;
  // The kernel takes a new buffer because it may not write to this argument's.
  virtual void cannot_reuse(const Tensor& /*argument*/) {}
  // The calling thread's, within this executor. Keep no part of it across parallel_for().
  virtual Workspace& workspace() = 0;

  // Announces work of about this many element operations, so that the scheduler can pass the
  // worker's other blocks on before a long stretch. Arguments and allocations are counted already.
  virtual void charge(int64_t work) = 0;

  // Runs every piece, on this worker and any idle ones, each with the workspace of the thread that
  // runs it; then rethrows the first exception. It may return on another thread. A piece uses
  // nothing of the host or the context. For equal bits everywhere, let no result depend on
  // workers().
  virtual void parallel_for(int64_t pieces, Piece piece) = 0;

 protected:
  ~KernelHost() = default;
};

// The kernel owns its arguments. One that the block will not read again arrives as the only
// reference to its buffer, so the kernel may write its result there.
class KernelContext {
 public:
  KernelContext(KernelHost& host, const Attrs& attrs, std::span<Value> args, std::span<Value> out)
      : host_(host), attrs_(attrs), args_(args), out_(out) {}

  KernelHost& host() const { return host_; }
  const Attrs& attrs() const { return attrs_; }
  int arg_count() const { return static_cast<int>(args_.size()); }
  int out_count() const { return static_cast<int>(out_.size()); }

  const Value& value(int arg) const { return args_[arg]; }
  const Tensor& arg(int arg) const { return args_[arg].tensor(); }
  // The only element of an integer, number or STRING tensor.
  int64_t integer(int arg) const;
  double real(int arg) const;
  const std::string& text(int arg) const { return this->arg(arg).values<std::string>()[0]; }
  // Throws if it is the zero that a closed channel or a failed kernel leaves.
  template <class T>
  T& resource(int arg) const {
    return static_cast<T&>(live_resource(arg));
  }

  // Moves the argument out, which leaves it without a value.
  Value take(int arg) { return std::move(args_[arg]); }
  // As take(), but first copied if anyone else could see a write.
  Tensor take_writable(int arg);

  // Pooled, with indeterminate elements.
  Tensor allocate(DType dtype, const Shape& shape);
  // As allocate(), unless an argument of this dtype and shape is exclusive: then the result shares
  // that one's buffer, and is written through writable_elements(). For elementwise kernels.
  Tensor reuse_or_allocate(DType dtype, const Shape& shape);

  void set(int out, Value value) { out_[out] = std::move(value); }

 private:
  Resource& live_resource(int arg) const;

  KernelHost& host_;
  const Attrs& attrs_;
  std::span<Value> args_;
  std::span<Value> out_;
};

}  // namespace sluice
