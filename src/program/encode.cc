// Protobuf's own writers put each value on a line of its own, and its JSON one drops the sign of
// a zero and gives up on nesting that the format allows. So text and JSON are laid out here.
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/fail.h"
#include "program/codec.h"

namespace sluice {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A message as pieces of text, ready to go on one line or on several.
struct Layout {
  std::string open;  // All of it, for a single value.
  std::string close;
  std::vector<Layout> items;
  bool commas = false;
  bool fills_lines = false;  // A list of values, which wraps like a paragraph.
  bool must_break = false;   // Holds ops that read better one under the other.
  size_t width = 0;          // On one line.

  void add(Layout item) {
    width += item.width + 1 + commas;
    must_break |= item.must_break;
    items.push_back(std::move(item));
  }
};

Layout make_layout(std::string open, std::string close = "", bool commas = false) {
  const size_t width = open.size() + close.size() + !close.empty();
  return {.open = std::move(open), .close = std::move(close), .commas = commas, .width = width};
}

void write_layout(const Layout& layout, size_t indent, std::string& out) {
  constexpr size_t kColumns = 120;
  const bool broken = layout.must_break || indent + layout.width > kColumns;
  const char* padding = layout.close == "}" && !layout.items.empty() ? " " : "";
  out += layout.open;
  size_t column = kColumns;
  for (const Layout& item : layout.items) {
    const bool first = &item == layout.items.data();
    if (!first && layout.commas) out += ',';
    column += item.width + 2;
    if (broken && (!layout.fills_lines || column > kColumns)) {
      out.append("\n").append(indent + 2, ' ');
      column = indent + 3 + item.width;
    } else {
      out += first ? padding : " ";
    }
    write_layout(item, indent + 2, out);
  }
  out += broken && !layout.items.empty() ? "\n" + std::string(indent, ' ') : padding;
  out += layout.close;
}

class LayoutMaker {
 public:
  explicit LayoutMaker(bool json) : json_(json) {}

  Layout message(const std::string& label, const Message& message) const {
    Layout layout = make_layout(label + "{", "}", json_);
    std::vector<const FieldDescriptor*> fields;
    message.GetReflection()->ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) add_field(message, field, layout);
    return layout;
  }

 private:
  void add_field(const Message& parent, const FieldDescriptor* field, Layout& layout) const {
    const bool nested = field->message_type() != nullptr;
    const std::string label = json_ ? quoted_text(field->json_name()) + ": "
                                    : std::string(field->name()) + (nested ? " " : ": ");
    const auto* reflection = parent.GetReflection();
    if (!field->is_repeated()) {
      layout.add(nested ? message(label, reflection->GetMessage(parent, field))
                        : make_layout(label + value(parent, field, -1)));
      return;
    }
    if (field->is_map()) return add_attributes(static_cast<const proto::Kernel&>(parent), layout);
    const int size = reflection->FieldSize(parent, field);
    if (!json_ && !nested && size == 1) {
      return layout.add(make_layout(label + value(parent, field, 0)));
    }
    // In text, messages repeat their field's name: the list form would lose their positions.
    const bool bracketed = json_ || !nested;
    Layout list = make_layout(label + "[", "]", true);
    list.fills_lines = !nested;
    Layout& target = bracketed ? list : layout;
    target.must_break |= field->name().ends_with("ops") && size > 1;
    for (int i = 0; i < size; ++i) {
      target.add(nested
                     ? message(json_ ? "" : label, reflection->GetRepeatedMessage(parent, field, i))
                     : make_layout(value(parent, field, i)));
    }
    if (bracketed) layout.add(std::move(list));
  }

  void add_attributes(const proto::Kernel& kernel, Layout& layout) const {
    std::vector<std::string> names;
    for (const auto& entry : kernel.attrs()) names.push_back(entry.first);
    std::ranges::sort(names);
    Layout object = make_layout("\"attrs\": {", "}", true);
    for (const std::string& name : names) {
      if (json_) {
        object.add(message(quoted_text(name) + ": ", kernel.attrs().at(name)));
        continue;
      }
      Layout entry = make_layout("attrs {", "}");
      entry.add(make_layout("key: " + quoted_text(name)));
      entry.add(message("value ", kernel.attrs().at(name)));
      layout.add(std::move(entry));
    }
    if (json_) layout.add(std::move(object));
  }

  // An index of -1 means a singular field. All of the format's INT64 and double fields are
  // repeated.
  std::string value(const Message& parent, const FieldDescriptor* field, int index) const {
    const auto* reflection = parent.GetReflection();
    auto word = [&](std::string_view text) {
      return json_ ? quoted_text(text) : std::string(text);
    };
    switch (field->type()) {
      case FieldDescriptor::TYPE_BOOL:
        return reflection->GetBool(parent, field) ? "true" : "false";
      case FieldDescriptor::TYPE_UINT32:
        return std::to_string(reflection->GetUInt32(parent, field));
      case FieldDescriptor::TYPE_INT64:
        return word(std::to_string(reflection->GetRepeatedInt64(parent, field, index)));
      case FieldDescriptor::TYPE_DOUBLE:
        return real_number(reflection->GetRepeatedDouble(parent, field, index));
      case FieldDescriptor::TYPE_ENUM:
        return word(reflection->GetEnum(parent, field)->name());
      case FieldDescriptor::TYPE_BYTES:
        return quoted_bytes(parent, field);
      default:
        return quoted_text(index < 0 ? reflection->GetString(parent, field)
                                     : reflection->GetRepeatedString(parent, field, index));
    }
  }

  std::string real_number(double number) const {
    if (json_ && std::isnan(number)) return "\"NaN\"";
    if (json_ && std::isinf(number)) return number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
    // "-0" would be read as an integer, which has no sign.
    return number == 0 && std::signbit(number) ? "-0.0" : fmt::format("{}", number);
  }

  std::string quoted_bytes(const Message& parent, const FieldDescriptor* field) const {
    std::string text;
    if (!json_) {
      google::protobuf::TextFormat::PrintFieldValueToString(parent, field, -1, &text);
      return text;
    }
    namespace iterators = boost::archive::iterators;
    using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
    const std::string bytes = parent.GetReflection()->GetString(parent, field);
    text.assign(Base64(bytes.data()), Base64(bytes.data() + bytes.size()));
    return '"' + text.append((4 - text.size() % 4) % 4, '=') + '"';
  }

  // Both syntaxes have these escapes.
  static std::string quoted_text(std::string_view text) {
    std::string result = "\"";
    for (const char c : text) {
      if (c == '"' || c == '\\') result += '\\';
      if (static_cast<unsigned char>(c) >= ' ') {
        result += c;
      } else {
        result += c == '\n' ? "\\n" : fmt::format("\\u{:04x}", static_cast<int>(c));
      }
    }
    return result + '"';
  }

  bool json_;
};

void clear_origins(google::protobuf::Message& message) {
  if (auto* op = dynamic_cast<proto::OpDesc*>(&message)) {
    op->clear_origin();
    op->clear_layer();
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) {
      clear_origins(*reflection.MutableMessage(&message, field));
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      clear_origins(*reflection.MutableRepeatedMessage(&message, field, i));
    }
  }
}

}  // namespace

proto::ProgramDesc canonical(proto::ProgramDesc desc) {
  if (desc.version() == 0) desc.set_version(1);
  clear_origins(desc);
  return desc;
}

std::string encode(const proto::ProgramDesc& desc, Program::Format format) {
  std::string out;
  if (format == Program::Format::kBinary) {
    google::protobuf::io::StringOutputStream sink(&out);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    if (!desc.SerializeToCodedStream(&stream)) fail("the program is too large for protobuf");
    stream.Trim();
    return out;
  }
  const bool json = format == Program::Format::kJson;
  Layout program = LayoutMaker(json).message("", desc);
  if (json) {
    write_layout(program, 0, out);
    return out += '\n';
  }
  for (Layout& item : program.items) {
    item.must_break = true;
    write_layout(item, 0, out);
    out += '\n';
  }
  return out;
}

}  // namespace sluice
