// The differences between oneDNN 2 and oneDNN 3.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <string>
#include <tuple>

namespace sluice::dense {

#if DNNL_VERSION_MAJOR >= 3

template <class Operation, class... Arguments, class... Hint>
auto describe_operation(const dnnl::engine& engine, const dnnl::primitive_attr& options,
                        const std::tuple<Arguments...>& arguments, const Hint&... forward) {
  const auto make = [&](const auto&... each) {
    return typename Operation::primitive_desc(engine, each..., forward..., options);
  };
  return std::apply(make, arguments);
}

inline std::string layout_key(const dnnl::memory::desc& layout) {
  std::string key;
  for (const dnnl::memory::dims& part : {layout.get_padded_dims(), layout.get_strides(),
                                         layout.get_inner_blks(), layout.get_inner_idxs()}) {
    for (const int64_t number : part) key += std::to_string(number) + ' ';
    key += ';';
  }
  return key;
}

#else

template <class Operation, class... Arguments, class... Hint>
auto describe_operation(const dnnl::engine& engine, const dnnl::primitive_attr& options,
                        const std::tuple<Arguments...>& arguments, const Hint&... forward) {
  return typename Operation::primitive_desc(
      std::make_from_tuple<typename Operation::desc>(arguments), options, engine, forward...);
}

inline std::string layout_key(const dnnl::memory::desc& layout) {
  return {reinterpret_cast<const char*>(&layout.data), sizeof(layout.data)};
}

#endif

}  // namespace sluice::dense
