// From version 22, protobuf's JSON parser counts arrays as well as objects towards its nesting
// limit, which the deepest valid programs exceed. Those are parsed one message at a time.
#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <string>
#include <string_view>

namespace sluice {

inline constexpr int kJsonNestingOfProtobuf = 100;

// `text` is valid JSON. Returns protobuf's complaint, if it has one.
std::optional<std::string> parse_deep_json(std::string_view text,
                                           google::protobuf::Message& message);

}  // namespace sluice
