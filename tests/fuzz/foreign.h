// What the targets for other frameworks' models share.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "fuzz/mutate.h"
#include "sluice/program.h"

namespace sluice::fuzz {

// Unless `import` refuses its input, the program must be saved and tried without a crash.
void try_imported(FunctionRef<Program()> import);

// A message of an importer's schema, with the reflection that the importer's own classes lack.
std::unique_ptr<google::protobuf::Message> new_foreign_message(const std::string& type);
// The bytes of a message of the donor's type, changed; or nothing. It may become the next donor.
std::optional<std::string> mutate_foreign(const std::string& bytes,
                                          google::protobuf::Message& donor, Chance& chance);

}  // namespace sluice::fuzz
