// What a built-in kernel sees of its run, beyond the public KernelContext.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <typeindex>
#include <unordered_map>

#include "base/function_ref.h"
#include "kernels/kernel.h"
#include "sluice/error.h"
#include "sluice/value.h"
#include "tensor/body.h"
#include "tensor/resource.h"
#include "tensor/spare_tensors.h"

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
class detail::KernelHost {
 public:
  using Piece = FunctionRef<void(int64_t piece, Workspace& workspace)>;

  virtual uint64_t seed() const = 0;
  // Since the run began, by the scheduler's clock.
  virtual double now_ms() const = 0;
  virtual int workers() const = 0;
  // Whether products may round their factors to BFLOAT16. True only if has_bfloat16_products().
  virtual bool mixed_precision() const { return false; }
  virtual int rank() const { return 0; }
  virtual int rank_count() const { return 1; }
  virtual void progress(std::string_view line) = 0;
  virtual void warn(std::string_view message) = 0;
  // Whether the block has been told to stop. A kernel that may take seconds polls it, and throws
  // Cancelled.
  virtual bool stopping() const = 0;
  // Claims standard input. Throws Error if the run has already claimed it.
  virtual void takes_standard_input() {}
  // A snapshot is refused once a file or folder that its run read has changed, unless the run
  // itself went on to write it.
  virtual void reads_file(const std::string& /*path*/) {}
  virtual void writes_file(const std::string& /*path*/) {}
  // Call before changing a regular file. Resuming from a snapshot then truncates whatever was
  // written after the snapshot.
  virtual void appends_to_file(const std::string& /*path*/, bool /*empties_it*/) {}
  // Called by a kernel that waits while holding state that cannot be saved. Any snapshot in
  // progress is abandoned at once.
  virtual void prevents_snapshot(FunctionRef<std::string()> /*reason*/) {}
  // Records which stream item the block is processing, for errors and reports; empty for none.
  virtual void works_on(std::span<const Value> /*item*/) {}
  // As the op `print`.
  virtual void print(std::string_view /*line*/) { throw Error("only a run has an output"); }

  struct Fill {
    int64_t length;
    int64_t capacity;
  };
  virtual Fill fill_of(const Value& /*channel*/) { throw Error("only a run has channels"); }

  virtual BufferPool* pool() = 0;
  // The calling thread's spare tensors, or null.
  virtual SpareTensors* spares() { return nullptr; }
  // Reports that the kernel needs a new buffer because it may not overwrite this argument.
  virtual void cannot_reuse(const Tensor& /*argument*/) {}
  // The calling thread's workspace in this executor. Hold no reference into it across
  // parallel_for().
  virtual Workspace& workspace() = 0;

  // Announces work of about this many element operations, so that the scheduler can hand the
  // worker's other blocks to other workers before a long computation. Arguments and allocations are
  // counted already.
  virtual void charge(int64_t work) = 0;

  // Runs every piece, on this worker and any idle ones, each with the workspace of the thread that
  // runs it; then rethrows the first exception. It may return on another thread. A piece must not
  // use the host or the context. To keep results bit-identical, none may depend on workers().
  virtual void parallel_for(int64_t pieces, Piece piece) = 0;

 protected:
  ~KernelHost() = default;
};

using detail::KernelHost;

}  // namespace sluice
