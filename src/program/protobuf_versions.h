// The differences between protobuf 3.21 and the later releases, which are built on Abseil.
#pragma once

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/text_format.h>

#include <string>
#include <string_view>

namespace sluice {

// Takes the complaints of protobuf's text parser. Lines and columns count from 0.
class TextErrorCollector : public google::protobuf::io::ErrorCollector {
 protected:
  virtual void on_error(int line, int column, std::string_view message) = 0;

 private:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) final {
    on_error(line, column, {message.data(), message.size()});
  }
#else
  void AddError(int line, int column, const std::string& message) final {
    on_error(line, column, message);
  }
#endif
};

// Where a repeated field's item begins, or line -1 if the parser recorded no place for it.
inline google::protobuf::TextFormat::ParseLocation location_of(
    const google::protobuf::TextFormat::ParseInfoTree& tree,
    const google::protobuf::FieldDescriptor* field, int index) {
#if GOOGLE_PROTOBUF_VERSION >= 7035000
  const auto found = tree.GetFieldLocation(field, index);
  return found.ok() ? found->full.start : google::protobuf::TextFormat::ParseLocation();
#else
  return tree.GetLocation(field, index);
#endif
}

// While one lives, protobuf does not log about text that is not UTF-8, which sluice reports itself.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
// Abseil's log cannot be silenced without silencing the host's too, so this does nothing.
struct [[maybe_unused]] QuietProtobuf {};
#else
using QuietProtobuf = google::protobuf::LogSilencer;
#endif

}  // namespace sluice
