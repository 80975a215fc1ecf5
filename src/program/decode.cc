#include <boost/algorithm/string/replace.hpp>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>
#include <sstream>
#include <vector>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/file.h"
#include "io/utf8.h"
#include "program/codec.h"
#include "program/deep_json.h"
#include "program/protobuf_versions.h"

namespace sluice {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::TextFormat;

// The nesting limit of protobuf's binary parser. The deepest valid program needs 85.
constexpr int kMessageNesting = 100;

[[noreturn]] void refuse(const Source& source, std::string_view cause,
                         std::optional<Source::Position> at = {}) {
  const std::string line = at ? fmt::format(":{}:{}", at->line, at->column) : "";
  fail<InvalidProgram>("{}{}{}error: {}", source.name, line, source.name.empty() ? "" : ": ",
                       cause);
}

std::string too_deep() {
  return fmt::format("nested too deeply: ops nest at most {} deep, and types {}",
                     limits::kOpNesting, limits::kTypeNesting);
}

void check_version(const Source& source) {
  if (source.desc.version() <= limits::kFormatVersion) return;
  refuse(source, fmt::format("the program has format version {}, but this sluice reads up to {}",
                             source.desc.version(), limits::kFormatVersion));
}

std::vector<const FieldDescriptor*> fields_in_use(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

// Protobuf's index for the value of a field that does not repeat.
constexpr int kSingular = -1;

// The first index of a field's values, and the one past the last.
std::pair<int, int> index_range(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return {kSingular, 0};
  return {0, message.GetReflection()->FieldSize(message, field)};
}

const Message& child_of(const Message& message, const FieldDescriptor* field, int index) {
  return index == kSingular ? message.GetReflection()->GetMessage(message, field)
                            : message.GetReflection()->GetRepeatedMessage(message, field, index);
}

struct Flaw {
  std::string text() const {
    return path.empty() || cause == too_deep() ? cause : cause + " at " + path.substr(1);
  }

  std::string cause;
  std::string path;
  std::optional<Source::Position> position;
};

std::optional<Flaw> find_flaw(const Message& message, const Source& source, int depth);

std::optional<Flaw> find_flaw_in_value(const Message& message, const FieldDescriptor* field,
                                       int index, const Source& source, int depth) {
  const auto* reflection = message.GetReflection();
  if (field->message_type() != nullptr) {
    return find_flaw(child_of(message, field, index), source, depth + 1);
  }
  if (field->enum_type() != nullptr) {
    const int number = reflection->GetEnumValue(message, field);
    if (field->enum_type()->FindValueByNumber(number) != nullptr) return {};
    return Flaw{fmt::format("unknown {} value {}", field->enum_type()->name(), number)};
  }
  if (field->type() != FieldDescriptor::TYPE_STRING) return {};
  const std::string text = index == kSingular
                               ? reflection->GetString(message, field)
                               : reflection->GetRepeatedString(message, field, index);
  if (is_utf8(text)) return {};
  return Flaw{"text that is not valid UTF-8"};
}

std::optional<Flaw> find_flaw(const Message& message, const Source& source, int depth) {
  if (depth >= kMessageNesting) return Flaw{too_deep()};
  const auto& unknown = message.GetReflection()->GetUnknownFields(message);
  if (!unknown.empty()) return Flaw{fmt::format("unknown field {}", unknown.field(0).number())};
  for (const FieldDescriptor* field : fields_in_use(message)) {
    for (auto [index, end] = index_range(message, field); index < end; ++index) {
      std::optional<Flaw> flaw = find_flaw_in_value(message, field, index, source, depth);
      if (!flaw) continue;
      const std::string subscript = index == kSingular ? "" : fmt::format("[{}]", index);
      flaw->path = fmt::format("/{}{}{}", field->name(), subscript, flaw->path);
      const auto position = source.positions.find(&message);
      if (!flaw->position && position != source.positions.end()) flaw->position = position->second;
      return flaw;
    }
  }
  return {};
}

void record_positions(const Message& message, const TextFormat::ParseInfoTree& tree,
                      Source& source) {
  for (const FieldDescriptor* field : fields_in_use(message)) {
    const Descriptor* type = field->message_type();
    if (type == nullptr || field->is_map() || type == proto::Type::descriptor()) continue;
    auto [index, end] = index_range(message, field);
    // The list form records one position for all its items, which leaves the last without one.
    const bool located = field->is_repeated() && location_of(tree, field, end - 1).line >= 0;
    for (; index < end; ++index) {
      const Message& child = child_of(message, field, index);
      if (located) {
        const TextFormat::ParseLocation at = location_of(tree, field, index);
        source.positions[&child] = {at.line + 1, at.column + 1};
      }
      record_positions(child, *tree.GetTreeForNested(field, index), source);
    }
  }
}

// The nth piece in double quotes of one of protobuf's messages.
std::string quoted_piece(std::string_view message, int nth) {
  for (int skipped = 0; skipped < 2 * nth + 1; ++skipped) {
    message.remove_prefix(std::min(message.find('"'), message.size() - 1) + 1);
    if (message.empty()) break;
  }
  return std::string(message.substr(0, message.find('"')));
}

std::string no_such_field(const Descriptor& type, const std::string& name) {
  std::vector<std::string> names(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names[i] = type.field(i)->name();
  const std::string nearest = suggest(name, names);
  return fmt::format("{} has no field {}{}", type.name(), quote(name),
                     nearest.empty() ? "; it has " + join(names) : nearest);
}

std::string no_such_value(const google::protobuf::EnumDescriptor& type, const std::string& name) {
  std::vector<std::string> names;
  for (int i = 0; i < type.value_count(); ++i) {
    if (!type.value(i)->name().ends_with("UNSPECIFIED")) names.emplace_back(type.value(i)->name());
  }
  return fmt::format("{} is not a {}; use one of {}", quote(name), type.name(), join(names));
}

const google::protobuf::EnumDescriptor& enum_of_field(std::string_view name) {
  if (name == "reduction") return *proto::Collective::Reduction_descriptor();
  return name == "jump" ? *proto::Jump_descriptor() : *proto::DType_descriptor();
}

// The library's copy of the schema has another package than the one that users see.
std::string with_public_names(std::string_view message) {
  return boost::replace_all_copy(std::string(message), "sluice.own.", "sluice.proto.");
}

// Puts the text parser's first complaint in the user's terms.
class FirstTextError : public TextErrorCollector {
 public:
  explicit FirstTextError(std::string_view text) : text_(text) {}

  void on_error(int line, int column, std::string_view message) override {
    if (!cause.empty()) return;
    cause = with_public_names(message.substr(0, message.size() - message.ends_with('.')));
    if (line >= 0) position = {line + 1, column + 1};
    if (message.starts_with("Message is too deep")) cause = too_deep();
    if (message.starts_with("Unknown enumeration value")) {
      cause = no_such_value(enum_of_field(quoted_piece(message, 1)), quoted_piece(message, 0));
      point_back_at(quoted_piece(message, 0));
    }
    const auto* pool = google::protobuf::DescriptorPool::generated_pool();
    const Descriptor* type = pool->FindMessageTypeByName(quoted_piece(message, 0));
    if (type != nullptr && message.find("has no field named") != std::string::npos) {
      cause = no_such_field(*type, quoted_piece(message, 1));
      point_back_at(quoted_piece(message, 1));
    }
  }

  std::string cause;
  std::optional<Source::Position> position;

 private:
  // The parser notices an unknown word only once it stands on the next token.
  void point_back_at(const std::string& word) {
    google::protobuf::io::ArrayInputStream input(text_.data(), static_cast<int>(text_.size()));
    google::protobuf::io::Tokenizer tokens(&input, this);
    tokens.set_comment_style(google::protobuf::io::Tokenizer::SH_COMMENT_STYLE);
    const std::pair noticed(position->line - 1, position->column - 1);
    while (tokens.Next() && std::pair(tokens.current().line, tokens.current().column) < noticed) {
      const auto& token = tokens.current();
      if (token.text == word) position = {token.line + 1, token.column + 1};
    }
  }

  std::string_view text_;
};

// Protobuf ends lines at LF alone, so a comment would swallow the lines after a lone CR.
std::string without_lone_returns(std::string_view original) {
  std::string text(original);
  for (size_t at = 0; (at = text.find('\r', at)) != std::string::npos; ++at) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

void decode_text(std::string_view text, Source& source) {
  FirstTextError error(text);
  TextFormat::ParseInfoTree tree;
  TextFormat::Parser parser;
  parser.SetRecursionLimit(kMessageNesting);
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(&tree);
  google::protobuf::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&input, &source.desc)) {
    check_version(source);
    refuse(source, error.cause, error.position);
  }
  record_positions(source.desc, tree, source);
}

// Protobuf's JSON parser gives no positions, so a text that it refused is read once more to place
// the commonest faults: bad syntax, and unknown fields and enum values.
class JsonFaultFinder {
 public:
  JsonFaultFinder(std::string_view text, const Source& source)
      : text_(text), in_{std::string(text)}, source_(source) {}

  void refuse_first() {
    try {
      std::ignore =
          nlohmann::json::parse(in_, [this](int depth, Event event, const nlohmann::json& value) {
            deepest_ = std::max(deepest_, depth);
            // A message is at most an object in an array.
            if (depth > 2 * kMessageNesting + 2) refuse_at(1, too_deep());
            on_event(event, value);
            return true;
          });
    } catch (const nlohmann::json::exception& error) {
      const std::string_view message = error.what();
      const size_t dash = message.find(" - ");
      refuse_at(
          1, "not valid JSON: " + std::string(message.substr(dash == message.npos ? 0 : dash + 3)));
    }
  }

  // How many objects and arrays lie around the innermost value.
  int deepest() const { return deepest_; }

 private:
  using Event = nlohmann::json::parse_event_t;

  struct Level {
    const Descriptor* type;
    const FieldDescriptor* field = nullptr;  // Whose value is being read.
  };

  void on_event(Event event, const nlohmann::json& value) {
    const FieldDescriptor* field = levels_.empty() ? nullptr : levels_.back().field;
    if (event == Event::object_start) {
      if (levels_.size() > kMessageNesting) refuse_at(1, too_deep());
      const Descriptor* inner = field == nullptr ? nullptr : field->message_type();
      levels_.push_back({levels_.empty() ? proto::ProgramDesc::descriptor() : inner});
    }
    if (event == Event::object_end) levels_.pop_back();
    if (!value.is_string() || levels_.empty()) return;
    const auto word = value.get<std::string>();
    if (event == Event::key) return on_key(levels_.back(), word);
    if (field != nullptr && field->enum_type() != nullptr &&
        field->enum_type()->FindValueByName(word) == nullptr) {
      refuse_at(word.size() + 2, no_such_value(*field->enum_type(), word));
    }
  }

  void on_key(Level& level, const std::string& key) {
    if (level.type == nullptr) return;
    level.field = level.type->map_value() != nullptr ? level.type->map_value()
                                                     : level.type->FindFieldByName(key);
    if (level.field == nullptr) level.field = level.type->FindFieldByCamelcaseName(key);
    if (level.field == nullptr) refuse_at(key.size() + 2, no_such_field(*level.type, key));
  }

  // The fault begins `back` bytes before the parser's position.
  [[noreturn]] void refuse_at(size_t back, const std::string& cause) {
    const size_t reached = in_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    const std::string_view before = text_.substr(0, reached - std::min(back, reached));
    refuse(source_, cause,
           Source::Position{static_cast<int>(std::ranges::count(before, '\n') + 1),
                            static_cast<int>(before.size() - before.rfind('\n'))});
  }

  std::string_view text_;
  std::istringstream in_;
  const Source& source_;
  std::vector<Level> levels_;
  int deepest_ = 0;
};

void decode_json(std::string_view text, Source& source) {
  const std::string input(text);
  const auto status = google::protobuf::util::JsonStringToMessage(input, &source.desc);
  if (status.ok()) return;
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  if (google::protobuf::util::JsonStringToMessage(input, &source.desc, lenient).ok()) {
    check_version(source);
  }
  JsonFaultFinder finder(text, source);
  finder.refuse_first();
  const std::optional<std::string> complaint = finder.deepest() + 1 < kJsonNestingOfProtobuf
                                                   ? std::string(status.message())
                                                   : parse_deep_json(text, source.desc);
  if (complaint) refuse(source, with_public_names(*complaint));
}

void decode_binary(std::string_view bytes, Source& source) {
  const QuietProtobuf quiet;
  if (source.desc.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
  refuse(source,
         "not a binary program, or a damaged one; the name of a text program ends in .pbtxt, of "
         "a JSON one in .json, and of source in .sl");
}

}  // namespace

void check_portable(const Source& source) {
  check_version(source);
  if (const std::optional<Flaw> flaw = find_flaw(source.desc, source, 0)) {
    refuse(source, flaw->text(), flaw->position);
  }
}

std::optional<std::string> find_unportable(const Message& message) {
  const std::optional<Flaw> flaw = find_flaw(message, Source(), 0);
  return flaw ? std::optional(flaw->text()) : std::nullopt;
}

void decode(std::string_view bytes, Program::Format format, Source& source) {
  if (format == Program::Format::kBinary) {
    decode_binary(bytes, source);
  } else if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    refuse(source, "the text is UTF-16; save it as UTF-8");
  } else if (format == Program::Format::kJson) {
    decode_json(without_bom(bytes), source);
  } else {
    decode_text(without_lone_returns(without_bom(bytes)), source);
  }
  check_portable(source);
}

}  // namespace sluice
