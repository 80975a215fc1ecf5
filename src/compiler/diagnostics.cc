#include "compiler/diagnostics.h"

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"

namespace sluice {

void Diagnostics::error(SiteId site, std::string_view text) {
  add(sites_.message(site, "error", text));
}

void Diagnostics::error(SiteId site, std::string_view text, SiteId note_site,
                        std::string_view note) {
  add(sites_.message(site, "error", text) + '\n' + sites_.note(note_site, note));
}

void Diagnostics::add(std::string error) {
  if (std::ssize(errors_) == limits::kReportedErrors) {
    errors_.emplace_back("note: there are more errors than these");
    throw_any();
  }
  errors_.push_back(std::move(error));
}

void Diagnostics::throw_any() const {
  if (!errors_.empty()) throw InvalidProgram(join(errors_, "\n"));
}

}  // namespace sluice
