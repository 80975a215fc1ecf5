#include "fuzz/mutate.h"

#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "program/protobuf_versions.h"

namespace sluice::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// One value of a field. The index is -1 if the field does not repeat.
struct Place {
  const Message* message;
  const FieldDescriptor* field;
  int index;

  const Message& child() const {
    const Reflection& access = *message->GetReflection();
    return index < 0 ? access.GetMessage(*message, field)
                     : access.GetRepeatedMessage(*message, field, index);
  }
  std::string text() const {
    const Reflection& access = *message->GetReflection();
    return index < 0 ? access.GetString(*message, field)
                     : access.GetRepeatedString(*message, field, index);
  }
};

void collect_places(const Message& message, std::vector<Place>& places) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int end = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 0;
    for (int index = field->is_repeated() ? 0 : -1; index < end; ++index) {
      places.push_back({&message, field, index});
      if (field->message_type() != nullptr) collect_places(places.back().child(), places);
    }
  }
}

class Mutation {
 public:
  Mutation(Message& root, const Message& donor, Chance& chance) : chance_(chance) {
    collect_places(root, sources_);
    near_ = chance_() % std::max<size_t>(sources_.size(), 1);
    place_ = sources_.empty() ? Place{&root, any_field(root), -1} : sources_[near_];
    collect_places(donor, sources_);
  }

  void apply() {
    // Each place is within the root, which may be changed.
    auto& message = const_cast<Message&>(*place_.message);
    const Reflection& access = *message.GetReflection();
    const int kind = below(8);
    if (kind < 2) place_ = {&message, any_field(message), -1};
    const FieldDescriptor* field = place_.field;
    if (!field->is_repeated()) {
      return kind == 2 ? access.ClearField(&message, field) : put(message, false);
    }
    // Only the last value can be added or removed.
    const int size = access.FieldSize(message, field);
    const bool adds = kind < 4 || place_.index < 0;
    const int index = adds ? below(size + 1) : place_.index;
    if (kind == 4 && !adds) return access.SwapElements(&message, field, index, below(size));
    if (kind != 5 || adds) put(message, true);
    const int last = access.FieldSize(message, field) - 1;
    if (kind == 5 && !adds) {
      for (int i = index; i < last; ++i) access.SwapElements(&message, field, i, i + 1);
    } else if (adds) {
      for (int i = last; i > index; --i) access.SwapElements(&message, field, i, i - 1);
    } else {
      access.SwapElements(&message, field, index, last);
    }
    if (!adds) access.RemoveLast(&message, field);
  }

 private:
  int below(size_t bound) { return static_cast<int>(chance_() % bound); }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  const FieldDescriptor* any_field(const Message& message) {
    return message.GetDescriptor()->field(below(message.GetDescriptor()->field_count()));
  }

  // Mostly one that is near, and so likely to make sense here.
  template <class Fits>
  const Place* source(Fits fits) {
    constexpr int kTries = 100;
    constexpr int kNear = 60;
    const bool near = below(3) > 0 && near_ >= kNear;
    for (int i = 0; i < kTries && !sources_.empty(); ++i) {
      const Place& place = sources_[near ? near_ - below(kNear) : below(sources_.size())];
      if (fits(*place.field)) return &place;
    }
    return nullptr;
  }

  int64_t integer() {
    if (below(5) > 0) return below(7) - 2;
    return one_of<int64_t>({12, 17, 255, 65536, INT32_MAX, UINT32_MAX, INT64_MAX, INT64_MIN});
  }
  double real() { return one_of<double>({0, -0.0, 0.5, 1, -1, 1e-310, 1e39, INFINITY, NAN}); }
  std::string text() {
    const bool alike = below(2) == 0;
    const Place* other = source([&](const FieldDescriptor& field) {
      return alike ? &field == place_.field : field.cpp_type() == FieldDescriptor::CPPTYPE_STRING;
    });
    if (other != nullptr && below(5) > 0) return other->text();
    if (below(2) == 0) return std::to_string(integer());
    return one_of<const char*>({"", "true", "-0.5", "1e999", "fresh", "\n\"", "NHWC", "main"});
  }

  // Sets the field, or appends to it.
  void put(Message& message, bool appends) {
    const Reflection& access = *message.GetReflection();
    const FieldDescriptor* field = place_.field;
    const auto write = [&](auto set, auto add, const auto& value) {
      appends ? (access.*add)(&message, field, value) : (access.*set)(&message, field, value);
    };
    using R = Reflection;
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return write(&R::SetInt32, &R::AddInt32, integer());
      case FieldDescriptor::CPPTYPE_INT64:
        return write(&R::SetInt64, &R::AddInt64, integer());
      case FieldDescriptor::CPPTYPE_UINT32:
        return write(&R::SetUInt32, &R::AddUInt32, integer());
      case FieldDescriptor::CPPTYPE_UINT64:
        return write(&R::SetUInt64, &R::AddUInt64, integer());
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return write(&R::SetDouble, &R::AddDouble, real());
      case FieldDescriptor::CPPTYPE_FLOAT:
        return write(&R::SetFloat, &R::AddFloat, real());
      case FieldDescriptor::CPPTYPE_BOOL:
        return write(&R::SetBool, &R::AddBool, below(2) == 0);
      case FieldDescriptor::CPPTYPE_ENUM:
        return write(&R::SetEnum, &R::AddEnum,
                     field->enum_type()->value(below(field->enum_type()->value_count())));
      case FieldDescriptor::CPPTYPE_STRING:
        return appends ? access.AddString(&message, field, text())
                       : access.SetString(&message, field, text());
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return graft(message, appends);
    }
  }

  void graft(Message& message, bool appends) {
    const Reflection& access = *message.GetReflection();
    const Place* other = source([&](const FieldDescriptor& field) {
      return field.message_type() == place_.field->message_type();
    });
    // Copied first, since it may lie inside what it replaces, or around it.
    const std::string bytes = other == nullptr ? "" : other->child().SerializePartialAsString();
    std::ignore = (appends ? access.AddMessage(&message, place_.field)
                           : access.MutableMessage(&message, place_.field))
                      ->ParsePartialFromString(bytes);
  }

  Chance& chance_;
  std::vector<Place> sources_;
  size_t near_;
  Place place_;
};

}  // namespace

void mutate(Message& message, const Message& donor, Chance& chance) {
  const QuietProtobuf quiet;
  Mutation(message, donor, chance).apply();
}

}  // namespace sluice::fuzz
