#include "kernels/shape/copy.h"

#include <algorithm>
#include <cstring>

#include "kernels/math/vectorize.h"
#include "kernels/shape/axes.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// Copies `from[0]`, `from[-1]` and so on, as flipping an image does.
template <class T>
void copy_reversed(const T* from, T* to, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    constexpr int64_t kWord = sizeof(uint64_t);
    // Baseline x86-64 has no vector instruction that reverses bytes, but it has one for a word.
    const auto copy_word = [&](int64_t at) {
      uint64_t word = 0;
      std::memcpy(&word, from - at - (kWord - 1), kWord);
      word = __builtin_bswap64(word);
      std::memcpy(to + at, &word, kWord);
    };
    if (count >= kWord) {
      for (int64_t at = 0; at < count - kWord; at += kWord) copy_word(at);
      return copy_word(count - kWord);
    }
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = from[-i];
}

template <class T>
void copy_row(const T* from, int64_t from_step, T* to, int64_t to_step, int64_t count) {
  if (from_step == 1 && to_step == 1) {
    std::copy_n(from, count, to);
  } else if (std::is_arithmetic_v<T> && from_step == 0 && to_step == 1) {
    if constexpr (std::is_arithmetic_v<T>) {
      const T value = *from;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = value;
    }
  } else if (std::is_arithmetic_v<T> && from_step == -1 && to_step == 1) {
    if constexpr (std::is_arithmetic_v<T>) copy_reversed(from, to, count);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

// Converts between `count` pixels of kChannels each, and as many planes that lie `plane` apart.
template <class T, int kChannels, bool kToPlanes>
void transpose_channels(const T* from, T* to, int64_t count, int64_t plane) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
    for (int channel = 0; channel < kChannels; ++channel) {
      const int64_t in_pixel = i * kChannels + channel, in_plane = channel * plane + i;
      to[kToPlanes ? in_plane : in_pixel] = from[kToPlanes ? in_pixel : in_plane];
    }
  }
}

// Copies a box whose two inner axes turn an image's channels into planes, or the reverse. A
// row-by-row copy would move one element at a time. Returns false for any other box.
template <class T, int kChannels>
bool copy_channels(KernelHost& host, const Walk& walk, const T* from, T* to) {
  if (walk.rank() < 2 || walk.rank() > 3 || walk.steps(0)[1] != 1) return false;
  const Walk::Offsets &inner = walk.steps(0), &outer = walk.steps(1);
  const bool to_planes = walk.size(1) == kChannels && inner[0] == kChannels && outer[0] == 1;
  const bool to_pixels = walk.size(0) == kChannels && outer[1] == kChannels && outer[0] == 1;
  const int64_t pixels = walk.size(to_planes ? 0 : 1);
  constexpr int64_t kFewestPixels = 64;
  if ((!to_planes && !to_pixels) || pixels < kFewestPixels) return false;
  const auto transpose = to_planes ? vectorized<&transpose_channels<T, kChannels, true>>()
                                   : vectorized<&transpose_channels<T, kChannels, false>>();
  const int64_t images = walk.rank() == 3 ? walk.size(2) : 1;
  const Walk::Offsets per_image = walk.rank() == 3 ? walk.steps(2) : Walk::Offsets{};
  const Walk::Offsets& per_pixel = to_planes ? inner : outer;
  for_ranges(host, images * pixels, 1, [&](int64_t first, int64_t last) {
    for (int64_t count = 0; first < last; first += count) {
      const int64_t image = first / pixels, pixel = first % pixels;
      count = std::min(last - first, pixels - pixel);
      transpose(from + image * per_image[0] + pixel * per_pixel[0],
                to + image * per_image[1] + pixel * per_pixel[1], count,
                to_planes ? outer[1] : inner[0]);
    }
  });
  return true;
}

}  // namespace

void copy_box(KernelHost& host, const Shape& box, const Tensor& from, const Window& source,
              Tensor& to, const Window& target) {
  const Walk walk(box, std::array{source.strides, target.strides});
  const auto copied_as_image = [&]<class T>(const T* in) {
    T* out = writable_elements<T>(to) + target.first;
    return copy_channels<T, 3>(host, walk, in + source.first, out) ||
           copy_channels<T, 4>(host, walk, in + source.first, out);
  };
  if (box.count() == 0) return;
  if (from.dtype() == DType::kFloat32 && copied_as_image(elements<float>(from))) return;
  if (from.dtype() == DType::kUint8 && copied_as_image(elements<uint8_t>(from))) return;
  const Walk::Offsets& steps = walk.steps(0);
  for_ranges(host, box.count(), 1, [&](int64_t first, int64_t last) {
    visit_any(from.dtype(), [&]<class T>() {
      const T* in = elements<T>(from) + source.first;
      T* out = writable_elements<T>(to) + target.first;
      walk.rows(first, last, [&](int64_t, const Walk::Offsets& at, int64_t count) {
        copy_row(in + at[0], steps[0], out + at[1], steps[1], count);
      });
    });
  });
}

Tensor copy_window(KernelContext& context, const Tensor& from, const Window& source,
                   const Shape& shape) {
  Tensor result = context.allocate(from.dtype(), shape);
  copy_box(context.host(), shape, from, source, result, {dense_strides(shape)});
  return result;
}

Tensor filled(KernelContext& context, const Tensor& value, const Shape& shape) {
  return copy_window(context, value, {}, shape);
}

Tensor zeroed(KernelContext& context, DType dtype, const Shape& shape) {
  Tensor result = context.allocate(dtype, shape);
  if (dtype != DType::kString) std::memset(writable_elements(result), 0, byte_count(result));
  return result;
}

Tensor concatenate(KernelContext& context, std::span<const Value> parts, int axis, bool new_axis) {
  const Tensor& model = parts[0].tensor();
  const auto length = [&](const Value& part) { return new_axis ? 1 : part.tensor().shape()[axis]; };
  int64_t total = 0;
  for (const Value& part : parts) {
    const Shape& sizes = part.tensor().shape();
    for (int other = 0; other < sizes.rank(); ++other) {
      if ((new_axis || other != axis) && sizes[other] != model.shape()[other]) {
        fail("the shapes {} and {} cannot be joined along {}axis {}", to_string(model.shape()),
             to_string(sizes), new_axis ? "a new " : "", axis);
      }
    }
    total += length(part);
  }
  const Shape shape = splice(model.shape(), axis, new_axis ? axis : axis + 1, {total});
  Tensor result = context.allocate(model.dtype(), shape);
  if (result.count() == 0) return result;
  const AroundAxis around(shape, axis);
  // An item is one part's stretch within one row of the result.
  const int64_t each = std::ssize(parts), items = around.outer * each;
  const auto stretch = [&](int64_t part) { return length(parts[part]) * around.inner; };
  visit_any(model.dtype(), [&]<class T>() {
    T* const data = writable_elements<T>(result);
    const bool joins_channels = shape.rank() == 4 && axis == 3;
    const int64_t cost =
        std::max<int64_t>(result.count() / items, 1) * (joins_channels ? kChannelsCost : 1);
    for_ranges(context.host(), items, cost, [&](int64_t first, int64_t last) {
      int64_t outer = first / each, part = first % each;
      T* out = data + outer * around.size * around.inner;
      for (int64_t earlier = 0; earlier < part; ++earlier) out += stretch(earlier);
      for (int64_t item = first; item < last; ++item) {
        const int64_t count = stretch(part);
        out = std::copy_n(elements<T>(parts[part].tensor()) + outer * count, count, out);
        if (++part == each) part = 0, ++outer;
      }
    });
  });
  return result;
}

}  // namespace sluice
