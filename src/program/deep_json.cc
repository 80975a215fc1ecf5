#include "program/deep_json.h"

#include <google/protobuf/util/json_util.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>
#include <vector>

namespace sluice {
namespace {

struct InnerMessage {
  const google::protobuf::FieldDescriptor* field;
  int index;
  nlohmann::json content;
};

// Moves the inner messages out, leaving empty objects so that protobuf still checks their fields.
std::vector<InnerMessage> take_inner_messages(nlohmann::json& object,
                                              const google::protobuf::Descriptor& type) {
  std::vector<InnerMessage> taken;
  for (const auto& [key, value] : object.items()) {
    const auto* field = type.FindFieldByName(key);
    if (field == nullptr) field = type.FindFieldByCamelcaseName(key);
    if (field == nullptr || field->message_type() == nullptr || field->is_map()) continue;
    const auto take = [&](nlohmann::json& inner, int index) {
      taken.push_back({field, index, std::exchange(inner, nlohmann::json::object())});
    };
    if (!field->is_repeated()) {
      if (value.is_object()) take(value, 0);
    } else if (value.is_array() && std::ranges::all_of(value, &nlohmann::json::is_object)) {
      for (int index = 0; index < std::ssize(value); ++index) take(value[index], index);
    }
  }
  return taken;
}

std::optional<std::string> parse_level_by_level(nlohmann::json& object,
                                                google::protobuf::Message& message) {
  std::vector<InnerMessage> inner = take_inner_messages(object, *message.GetDescriptor());
  const auto status = google::protobuf::util::JsonStringToMessage(object.dump(), &message);
  if (!status.ok()) return std::string(status.message());
  const google::protobuf::Reflection& access = *message.GetReflection();
  for (auto& [field, index, content] : inner) {
    auto* child = field->is_repeated() ? access.MutableRepeatedMessage(&message, field, index)
                                       : access.MutableMessage(&message, field);
    if (auto complaint = parse_level_by_level(content, *child)) return complaint;
  }
  return {};
}

}  // namespace

std::optional<std::string> parse_deep_json(std::string_view text,
                                           google::protobuf::Message& message) {
  nlohmann::json document = nlohmann::json::parse(text);
  return parse_level_by_level(document, message);
}

}  // namespace sluice
