#include "values.h"

#include <nanobind/ndarray.h>

#include <array>
#include <map>

#include "running.h"

namespace sluice::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Code = nb::dlpack::dtype_code;

struct NumberKind {
  DType dtype;
  nb::dlpack::dtype dlpack;
  const void* (*read)(const Tensor&);
  void* (*write)(Tensor&);
};

template <Element T>
constexpr NumberKind number_kind(Code code) {
  return {kDTypeOf<T>,
          {static_cast<uint8_t>(code), 8 * sizeof(T), 1},
          [](const Tensor& tensor) -> const void* { return tensor.values<T>().data(); },
          [](Tensor& tensor) -> void* { return tensor.mutable_values<T>().data(); }};
}

constexpr std::array kNumberKinds{
    number_kind<bool>(Code::Bool),       number_kind<uint8_t>(Code::UInt),
    number_kind<int8_t>(Code::Int),      number_kind<int32_t>(Code::Int),
    number_kind<int64_t>(Code::Int),     number_kind<Float16>(Code::Float),
    number_kind<BFloat16>(Code::Bfloat), number_kind<float>(Code::Float),
    number_kind<double>(Code::Float),
};

struct Loan {
  const void* end;
  nb::object lender;
  Array array;
};

// The Python buffers that sluice has borrowed, by start address. The GIL guards the map.
std::multimap<const void*, Loan, std::greater<>>& loans() {
  static auto* all = new std::multimap<const void*, Loan, std::greater<>>;
  return *all;
}

// Returns the Python object that lent the buffer at `data`, or null.
nb::object lender_of(const void* data) {
  const auto nearest = loans().lower_bound(data);
  const bool is_inside = nearest != loans().end() && std::less<>()(data, nearest->second.end);
  return is_inside ? nearest->second.lender : nb::object();
}

nb::object call_arrays(const char* function, nb::handle argument) {
  return call(nb::getattr(imported.arrays, function), nb::make_tuple(argument));
}

// Null unless the object is an array that a Tensor can use as it is.
const NumberKind* view_as_array(nb::handle object, Array& array) {
  if (!nb::try_cast(object, array, /*convert=*/false)) return nullptr;
  const auto kind = std::ranges::find(kNumberKinds, array.dtype(), &NumberKind::dlpack);
  if (kind == kNumberKinds.end()) return nullptr;
  return reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0 ? &*kind : nullptr;
}

// Whether nothing else can reach the array's memory. The caller must hold the only reference.
bool is_only_way_to_its_memory(nb::handle object) {
  if (!object.type().is(imported.numpy_array)) return false;
  const nb::object flags = object.attr("flags");
  if (!nb::cast<bool>(flags.attr("writeable"))) return false;
  const nb::object base = object.attr("base");
  if (base.is_none()) return nb::cast<bool>(flags.attr("owndata"));
  return Py_REFCNT(base.ptr()) == 2 && is_only_way_to_its_memory(base);
}

// Makes the array read-only until the result is dropped. Returns null if it cannot be locked.
std::shared_ptr<void> lock_array(nb::handle array) {
  const nb::object unlock = call_arrays("lock", array);
  if (unlock.is_none()) return nullptr;
  return {unlock.ptr(), [held = hold(unlock)](void* /*unlock*/) {
            later([held] { call(held.get(), nb::tuple()); });
          }};
}

Tensor take_array(nb::handle object, Array array, const NumberKind& kind, Taking taking) {
  const Shape shape(std::span(array.shape_ptr(), array.ndim()));
  if (array.size() == 0) return Tensor::zeros(kind.dtype, shape);
  void* data = const_cast<void*>(array.data());
  if (taking == Taking::kOwn)
    return Tensor::adopt(kind.dtype, shape, data, [held = hold(object)] {});
  const std::shared_ptr<void> lock = taking == Taking::kLock ? lock_array(object) : nullptr;
  if (taking == Taking::kCopy || array.ndim() == 0 || (taking == Taking::kLock && !lock)) {
    Tensor copy = Tensor::borrow(kind.dtype, shape, data);
    kind.write(copy);
    return copy;
  }
  const void* end = static_cast<std::byte*>(data) + array.nbytes();
  const auto loan = loans().emplace(data, Loan{end, nb::borrow(object), std::move(array)});
  // Dropping the lender runs Python code, which must find the map consistent.
  return Tensor::borrow(kind.dtype, shape, data,
                        [loan, lock] { later([loan] { loans().extract(loan); }); });
}

std::string to_text(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) {
    PyObject* encoded = PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape");
    if (encoded == nullptr) throw nb::python_error();
    return to_text(nb::steal(encoded));
  }
  const auto bytes = nb::borrow<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

Tensor to_texts(nb::handle array) {
  std::vector<std::string> texts;
  for (const nb::handle text : array.attr("flat")) texts.push_back(to_text(text));
  return {Shape(nb::cast<std::vector<int64_t>>(array.attr("shape"))), texts};
}

nb::object from_texts(const Tensor& tensor) {
  if (tensor.shape().rank() == 0) return from_text(tensor.values<std::string>()[0]);
  nb::list texts;
  for (const std::string& text : tensor.values<std::string>()) texts.append(from_text(text));
  const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  return call_arrays("text_array", nb::make_tuple(texts, shape));
}

template <class... Traits>
nb::object exported(Tensor tensor, const NumberKind& kind, const void* data) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(std::move(tensor)),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return nb::ndarray<Traits...>(const_cast<void*>(data), shape.size(), shape.data(), owner, nullptr,
                                kind.dlpack)
      .cast(nb::rv_policy::reference);
}

nb::object from_tensor(Tensor tensor, Giving giving) {
  if (tensor.dtype() == DType::kString) return from_texts(tensor);
  const NumberKind& kind = *std::ranges::find(kNumberKinds, tensor.dtype(), &NumberKind::dtype);
  // NumPy has no BFLOAT16, and the libraries that do have it ignore a read-only flag.
  if (kind.dtype == DType::kBFloat16) {
    const void* data = kind.write(tensor);
    return exported<nb::array_api>(std::move(tensor), kind, data);
  }
  const bool is_scalar = tensor.shape().rank() == 0;
  const void* data = kind.read(tensor);
  const nb::object lender =
      giving == Giving::kViewIfLent && !is_scalar ? lender_of(data) : nb::object();
  // A write to the lender would change the view.
  if (const std::shared_ptr<void> lock = lender ? lock_array(lender) : nullptr) {
    tensor = Tensor::borrow(kind.dtype, tensor.shape(), data, [tensor, lock] {});
    giving = Giving::kReadOnly;
  }
  if (is_scalar || giving == Giving::kReadOnly) {
    const nb::object view = exported<nb::numpy, nb::ro>(std::move(tensor), kind, data);
    return is_scalar ? nb::object(view[nb::tuple()]) : view;
  }
  data = kind.write(tensor);
  return exported<nb::numpy>(std::move(tensor), kind, data);
}

}  // namespace

nb::str from_text(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

Tensor to_tensor(nb::handle object, Taking taking) {
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (int64_t integer = 0; nb::try_cast(object, integer, /*convert=*/false)) return integer;
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (nb::isinstance<nb::str>(object) || nb::isinstance<nb::bytes>(object)) return to_text(object);
  if (taking == Taking::kOwn &&
      (Py_REFCNT(object.ptr()) > 1 || !is_only_way_to_its_memory(object))) {
    taking = Taking::kCopy;
  }
  Array array;
  if (const NumberKind* kind = view_as_array(object, array)) {
    return take_array(object, std::move(array), *kind, taking);
  }
  const nb::object plain = call_arrays("plain", object);
  const bool is_new = Py_REFCNT(plain.ptr()) == 1 && is_only_way_to_its_memory(plain);
  const NumberKind* kind = view_as_array(plain, array);
  if (kind == nullptr) return to_texts(plain);
  if (is_new) return take_array(plain, std::move(array), *kind, Taking::kOwn);
  return take_array(object, std::move(array), *kind, taking);
}

Value to_value(nb::handle object, const Type* type, Taking taking) {
  if (nb::isinstance<PyChannel>(object)) return nb::inst_ptr<PyChannel>(object)->channel;
  if (type == nullptr || type->kind() != Type::Kind::kList) {
    Tensor tensor = to_tensor(object, taking);
    // An empty Python list has no dtype, so it may stand for STRING.
    const bool is_no_texts =
        tensor.count() == 0 && type != nullptr && type->dtype() == DType::kString;
    return is_no_texts ? Tensor::zeros(DType::kString, tensor.shape()) : tensor;
  }
  std::vector<Value> items;
  for (const nb::handle item : object)
    items.push_back(to_value(item, type->elements().data(), taking));
  return Value::list(std::move(items));
}

Feeds to_feeds(const Program& program, const std::string& entry, nb::handle feeds, Taking taking) {
  Feeds values;
  if (feeds.is_none()) return values;
  std::vector<Program::Variable> params;
  without_gil([&] { params = program.params(entry); });
  std::map<std::string, const Type*> types;
  for (const Program::Variable& param : params) types[param.name] = &param.type;
  for (const nb::handle key : feeds) {
    const std::string name = nb::str(key).c_str();
    try {
      values[name] = to_value(nb::object(feeds[key]), types[name], taking);
    } catch (nb::python_error& error) {
      error.value().attr("add_note")("in the feed \"" + name + "\"");
      throw;
    }
  }
  return values;
}

nb::object from_value(Value value, Giving giving) {
  switch (value.kind()) {
    case Type::Kind::kTensor:
      return from_tensor(std::move(value).tensor(), giving);
    case Type::Kind::kChannel:
      return nb::cast(PyChannel{Channel::from(value)});
    case Type::Kind::kList: {
      std::vector<Value> items(value.items().begin(), value.items().end());
      value = {};
      nb::list all;
      for (Value& item : items) all.append(from_value(std::move(item), giving));
      return all;
    }
    case Type::Kind::kResource:
      break;
  }
  throw InvalidInput("a resource cannot be given to Python");
}

nb::any from_values(std::vector<Value> values, Giving giving) {
  nb::list all;
  for (Value& value : values) all.append(from_value(std::move(value), giving));
  return unpacked(all);
}

nb::typed<nb::dict, nb::str, nb::any> from_results(Results results) {
  std::vector<Results::Entry> entries(results.begin(), results.end());
  results = {};
  nb::dict all;
  for (auto& [name, value] : entries)
    all[from_text(name)] = from_value(std::move(value), Giving::kViewIfLent);
  return all;
}

}  // namespace sluice::python
