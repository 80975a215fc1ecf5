#include "io/npz.h"

#include <zip.h>

#include <array>
#include <map>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "io/array.h"
#include "io/format_libraries.h"
#include "io/utf8.h"

namespace sluice {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";

struct ReleaseZip {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* member) const { zip_fclose(member); }
  void operator()(zip_source_t* source) const { zip_source_free(source); }
};
template <class T>
using ZipHandle = std::unique_ptr<T, ReleaseZip>;

struct ZipError : zip_error_t {
  // Every use of libzip first constructs a ZipError, so the library is loaded here.
  ZipError() : zip_error_t() {
    load_format_libraries();
    zip_error_init(this);
  }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(this); }
};

// The archive holds a reference of its own to the source.
ZipHandle<zip_t> open_zip(zip_source_t* source, int flags, ZipError& error) {
  ZipHandle<zip_t> archive(source ? zip_open_from_source(source, flags, &error) : nullptr);
  if (archive) zip_source_keep(source);
  return archive;
}

class NpzReader final : public GroupReader {
 public:
  explicit NpzReader(InputFile& input) : input_(input) {
    if (input.peek(1).empty()) input.refuse("the file is empty");
    if (!starts_like_zip(input.peek(9))) input.refuse_at(0, "not a .npz file");
    if (!input.seekable()) bytes_ = input.read_rest(limits::kTensorBytes);
    charge_.set(std::ssize(bytes_));
    ZipError error;
    const ZipHandle<zip_source_t> source(
        input.seekable() ? zip_source_file_create(input.name().c_str(), 0, 0, &error)
                         : zip_source_buffer_create(bytes_.data(), bytes_.size(), 0, &error));
    archive_ = open_zip(source.get(), ZIP_RDONLY, error);
    if (!archive_) refuse_damage(zip_error_strerror(&error));
    const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
    for (zip_int64_t index = 0; index < count; ++index) list_member(index);
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> names;
    names.reserve(members_.size());
    for (const auto& member : members_) names.push_back(member.first);
    return names;
  }

  std::vector<Tensor> read_distinct(std::span<const std::string> names) override {
    // Checks the total size, since members may overlap and so unzip the same bytes many times.
    int64_t total = 0;
    for (const std::string& name : names) {
      total += static_cast<int64_t>(members_.at(name).size);
      input_.check_expansion(total);
    }
    std::vector<Tensor> tensors;
    tensors.reserve(names.size());
    for (const std::string& name : names) tensors.push_back(read_member(members_.at(name)));
    return tensors;
  }

 private:
  void list_member(zip_uint64_t index) {
    zip_stat_t member;
    if (zip_stat_index(archive_.get(), index, 0, &member) != 0) {
      refuse_damage(zip_strerror(archive_.get()));
    }
    const std::string_view file = member.name;
    if (file.ends_with('/')) return;
    if (!file.ends_with(kMemberSuffix)) {
      input_.refuse(fmt::format(
          "the zip archive holds {}, but a .npz file holds only .npy files; save a workbook as "
          "CSV, and a PyTorch checkpoint as safetensors",
          quote(file)));
    }
    if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE) {
      input_.refuse(quote(file) + " is neither stored nor deflated, as NumPy would have it");
    }
    // Memory is allocated from this declared size, so it must be plausible.
    const uint64_t archive_bytes = input_.seekable() ? input_.stored_size() : bytes_.size();
    if (member.comp_size > archive_bytes ||
        member.size / kGreatestDeflateRatio > member.comp_size) {
      refuse_damage(quote(file) + " declares more bytes than it can hold");
    }
    if (!members_.emplace(file.substr(0, file.size() - kMemberSuffix.size()), member).second) {
      input_.refuse(fmt::format("the archive holds {} twice", quote(file)));
    }
  }

  // libzip verifies the checksum when the array's reader looks for the end.
  Tensor read_member(const zip_stat_t& member) {
    const std::string place = quote(member.name) + ": ";
    const ZipHandle<zip_file_t> file(zip_fopen_index(archive_.get(), member.index, 0));
    if (!file) input_.refuse(place + "cannot be unzipped: " + zip_strerror(archive_.get()));
    auto unzip = [&](char* out, size_t bytes) {
      const zip_int64_t got = zip_fread(file.get(), out, bytes);
      if (got < 0) refuse_damage(place + zip_file_strerror(file.get()));
      return static_cast<size_t>(got);
    };
    return ArrayReader({input_, member.name, static_cast<int64_t>(member.size), unzip}).read_all();
  }

  [[noreturn]] void refuse_damage(const std::string& cause) const {
    input_.refuse("the zip archive is damaged or cut short: " + cause);
  }

  InputFile& input_;
  std::string bytes_;
  MemoryCharge charge_;
  ZipHandle<zip_t> archive_;
  std::map<std::string, zip_stat_t> members_;
};

// The archive refers to both pieces until it is closed.
void add_zip_member(zip_t* archive, const std::string& name, std::string_view lead,
                    std::string_view rest) {
  constexpr size_t kLongestName = 0xFFFF;
  constexpr zip_uint16_t kFirstOfJanuary1980 = 1 << 5 | 1;
  const std::string file = name + std::string(kMemberSuffix);
  if (!is_utf8(name) || name.find('\0') != name.npos || file.size() > kLongestName) {
    fail("{} cannot name a tensor", quote(name));
  }
  auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())),
                                 bytes.size()};
  };
  const std::array pieces = {fragment(lead), fragment(rest)};
  zip_source_t* source =
      zip_source_buffer_fragment(archive, pieces.data(), rest.empty() ? 1 : 2, 0);
  const zip_int64_t index =
      source ? zip_file_add(archive, file.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) != 0) {
    fail("cannot add {}: {}", quote(name), zip_strerror(archive));
  }
}

void copy_out(zip_source_t* source, OutputFile& output) {
  std::string piece(size_t{1} << 16, '\0');
  zip_int64_t got = zip_source_open(source);
  while (got >= 0 && (got = zip_source_read(source, piece.data(), piece.size())) > 0) {
    output.write({piece.data(), static_cast<size_t>(got)});
  }
  if (got < 0) fail("cannot write: {}", zip_error_strerror(zip_source_error(source)));
}

}  // namespace

bool starts_like_zip(std::string_view bytes) {
  return (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) &&
         !starts_like_safetensors(bytes);
}

std::unique_ptr<GroupReader> open_npz(InputFile& input) {
  return std::make_unique<NpzReader>(input);
}

// libzip seeks back to finish each member's header, which an OutputFile cannot do, so the archive
// is built in memory.
void write_npz(OutputFile& output, const NamedTensors& tensors) {
  // libzip writes nothing for no members. An empty archive is its end record, with every count 0.
  if (tensors.empty()) return output.write(std::string("PK\5\6").append(18, '\0'));
  ZipError error;
  const ZipHandle<zip_source_t> memory(zip_source_buffer_create(nullptr, 0, 0, &error));
  ZipHandle<zip_t> archive = open_zip(memory.get(), ZIP_TRUNCATE, error);
  if (!archive) fail("cannot write: {}", zip_error_strerror(&error));
  MemoryCharge charge;
  std::vector<std::string> leads(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    auto append = [&](std::string_view bytes) {
      charge.add(2 * std::ssize(bytes));  // Here, and in the archive.
      leads[i] += bytes;
    };
    const bool is_text = tensor.dtype() == DType::kString;
    is_text ? write_npy(append, tensor) : append(npy_header(tensor));
    const std::string_view rest = is_text ? "" : bytes_of(tensor);
    charge.add(std::ssize(rest));
    add_zip_member(archive.get(), name, leads[i], rest);
  }
  if (zip_close(archive.get()) != 0) fail("cannot write: {}", zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing freed it.
  copy_out(memory.get(), output);
}

}  // namespace sluice
