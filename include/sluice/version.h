#pragma once

#include <string_view>

#pragma GCC visibility push(default)
namespace sluice {

/// The release of the library in use, such as "1.2.0".
std::string_view version();

}  // namespace sluice
#pragma GCC visibility pop
