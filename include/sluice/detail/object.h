// Reference counting behind the public handles. Not for use outside sluice.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)
namespace sluice::detail {

struct Access;

/// Anything that a variable refers to. It starts with one reference, which belongs to its maker.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  void retain() const { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() const {
    // A sole owner cannot race with anyone, which spares most releases an atomic write.
    if (unique() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }
  bool unique() const { return references() == 1; }
  uint32_t references() const { return references_.load(std::memory_order_acquire); }

 private:
  friend struct Access;
  mutable std::atomic<uint32_t> references_{1};

 public:
  // Not 0 for a small tensor whose memory may serve any other of its class.
  uint8_t size_class = 0;
};

/// Owns one reference to a T, which may be an incomplete type wherever it is not dereferenced.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  /// Takes over the caller's reference.
  static Ref adopt(Object* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  /// Adds a reference.
  static Ref share(Object* object) {
    object->retain();
    return adopt(object);
  }
  template <class... Args>
  static Ref make(Args&&... args) {
    return adopt(new T(std::forward<Args>(args)...));
  }

  /// Hands the reference to the caller.
  Object* leak() { return std::exchange(object_, nullptr); }
  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Object* object_ = nullptr;
};

}  // namespace sluice::detail
#pragma GCC visibility pop
