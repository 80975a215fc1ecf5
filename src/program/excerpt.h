// Messages that show a line of a source file, with a mark under the place.
#pragma once

#include <string>
#include <string_view>

#include "program/body.h"

namespace sluice {

// As "FILE:LINE:COLUMN".
std::string place_text(const Source& source, Source::Position position);

// Narrows `position` to the first name that `message` quotes and that occurs within it, if any.
Source::Position narrowed(const Source& source, Source::Position position,
                          std::string_view message);

// Two lines, each after a line break. Nothing if the source has not kept its text.
std::string excerpt(const Source& source, Source::Position position);

// `FILE:LINE:COLUMN: SEVERITY: MESSAGE` and the excerpt.
std::string marked_message(const Source& source, Source::Position position,
                           std::string_view severity, std::string_view message);

}  // namespace sluice
