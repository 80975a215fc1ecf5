// All that sluice asks of oneDNN. It is implemented in src/onednn, a library of its own that is
// loaded on first use: oneDNN is slow to load, and the host may have another version of it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

namespace sluice::dense {

// Everything runs on the calling thread, and any number of threads may call at once. Failures throw
// std::exception.
class Onednn {
 public:
  // Sets or adds to `out`, as BLAS's sgemm does for row-major matrices.
  struct Product {
    int64_t rows, columns, depth;
    const float* a;
    int64_t a_stride;
    bool a_transposed;
    const float* b;
    int64_t b_stride;
    bool b_transposed;
    float* out;
    int64_t out_stride;
    bool add;
  };

  enum class Pass : uint8_t { kForward, kInput, kWeights };

  // The shape of a convolution over channels-last images that are already padded.
  struct ConvShape {
    auto operator<=>(const ConvShape&) const = default;

    std::array<int64_t, 4> x, y;           // Images, channels, height and width.
    std::array<int64_t, 2> taps, strides;  // Down and across.
    std::array<int64_t, 2> dilations;
    int64_t groups;
    Pass pass;
  };

  // Code that was generated for one shape. It holds no scratch memory, so threads share it.
  class Convolution {
   public:
    virtual ~Convolution() = default;

    // The forward pass writes y. The others take the gradient of y, and write the gradient of x or
    // of the weights. The weights are packed.
    virtual void run(const float* x, const float* weights, const float* y, void* scratch) const = 0;
    // Packs plain weights, or for Pass::kWeights unpacks their gradient.
    virtual void reorder(const float* from, float* to, void* scratch) const = 0;

    int64_t scratch_bytes = 0;
    int64_t packed_size = 0;
    std::string packed_form;  // Equal for equal layouts of the packed weights.
  };

  virtual void multiply(const Product& product) const = 0;
  virtual std::shared_ptr<const Convolution> generate(const ConvShape& shape) const = 0;

 protected:
  ~Onednn() = default;
};

// What the component exports, under the name below.
using GetOnednn = const Onednn*();
inline constexpr const char* kGetOnednn = "sluice_onednn";

}  // namespace sluice::dense
