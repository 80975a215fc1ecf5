#pragma once

#include <string_view>

#include "sluice/program.h"

namespace sluice::fluid {

// As import_fluid(), from the bytes of a program and of its combined parameters. For any input, it
// either returns a verified program or throws InvalidInput.
Program import_bytes(std::string_view program, std::string_view parameters);

}  // namespace sluice::fluid
