// .npy, .npz, IDX, safetensors and gzip, against bytes that sluice did not write.
#include <zlib.h>

#include <cmath>
#include <random>

#include "io/array.h"
#include "io/formats.h"
#include "sluice/tensor_files.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

using Bytes = std::vector<unsigned char>;

std::string as_text(const Bytes& bytes) { return {bytes.begin(), bytes.end()}; }

std::string little_endian(uint64_t number, size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}

std::string npy_file(const std::string& descr, const std::string& shape, const Bytes& data,
                     bool fortran = false, char version = 1) {
  const std::string header = "{'descr': " + descr +
                             ", 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + std::string{version, 0} +
         little_endian(header.size(), version == 1 ? 2 : 4) + header + as_text(data);
}

std::string safetensors_file(const std::string& header, const Bytes& data = {}) {
  return little_endian(header.size(), 8) + header + as_text(data);
}

class BinaryFiles : public testing::Test {
 protected:
  std::string loaded(const std::string& name, const std::string& bytes,
                     const LoadOptions& options = {}) {
    return outcome_of<InvalidInput>(
        [&] { return load_tensor(scratch_.write(name, bytes), options); });
  }

  std::string gzipped(const std::string& bytes) {
    gzFile file = gzopen((scratch_ / "zipped").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return file_bytes(scratch_ / "zipped");
  }

  Scratch scratch_;
};

TEST_F(BinaryFiles, NpyOfEveryVersionOrderAndDTypeGivesNumPysValues) {
  for (const auto& [bytes, expected] : std::vector<std::pair<std::string, std::string>>{
           {npy_file("'|u1'", "(2, 3)", {1, 2, 3, 4, 5, 6}), "UINT8[2, 3] [[1, 2, 3], [4, 5, 6]]"},
           {npy_file("'|u1'", "(2, 3)", {1, 2, 3, 4, 5, 6}, true),
            "UINT8[2, 3] [[1, 3, 5], [2, 4, 6]]"},
           {npy_file("'|u1'", "(2, 2, 2)", {0, 1, 2, 3, 4, 5, 6, 7}, true, 2),
            "UINT8[2, 2, 2] [[[0, 4], [2, 6]], [[1, 5], [3, 7]]]"},
           {npy_file("'>i4'", "()", {0, 0, 1, 2}, false, 3), "INT32 258"},
           {npy_file("'>f4'", "(1L,)", {0x3F, 0xC0, 0, 0}), "FLOAT32[1] [1.5]"},
           {npy_file("'|i1'", "(2,)", {0x80, 0x7F}), "INT32[2] [-128, 127]"},
           {npy_file("'>i2'", "(1,)", {0xFF, 0xFE}), "INT32[1] [-2]"},
           {npy_file("'<u2'", "(1,)", {0xFF, 0xFF}), "INT32[1] [65535]"},
           {npy_file("'<u4'", "(1,)", {0xFF, 0xFF, 0xFF, 0xFF}), "INT64[1] [4294967295]"},
           {npy_file("'<f2'", "(4,)", {0, 0xBE, 1, 0, 0, 0x7C, 0xFF, 0x7B}),
            "FLOAT32[4] [-1.5, 5.9604645e-08, inf, 65504]"},
           {npy_file("'|b1'", "(2,)", {0, 2}), "BOOL[2] [false, true]"},
           {npy_file("'>U2'", "(1,)", {0, 0, 0, 0xE9, 0, 0, 0, 0}), "STRING[1] [\"é\"]"},
           {npy_file("'|S2'", "(2,)", {'a', 0, 'b', 'c'}), "STRING[2] [\"a\", \"bc\"]"},
           {npy_file("'<f8'", "(0, 3)", {}), "FLOAT64[0, 3] []"}}) {
    EXPECT_EQ(loaded("a.npy", bytes), expected);
    EXPECT_EQ(loaded("a.npy.gz", gzipped(bytes)), expected);
    EXPECT_EQ(loaded("unnamed", bytes), expected);
  }
}

TEST_F(BinaryFiles, NarrowDTypesAreWidenedUnlessTheyAreAskedFor) {
  const Scratch files;
  const NamedTensors saved{
      {"b", Tensor({2}, {BFloat16(-0.1), std::numeric_limits<BFloat16>::max()})},
      {"f", Tensor({2}, {Float16(0.1), std::numeric_limits<Float16>::max()})},
      {"i", Tensor({2}, {int8_t{-128}, int8_t{127}})}};
  for (const std::string name : {"g.safetensors", "g.npz", "g.csv"}) {
    save_group(files / name, saved);
    for (const auto& [member, tensor] : saved) {
      EXPECT_EQ(load_tensor(files / name, {.type = Type(tensor.dtype(), {2}), .names = {member}}),
                tensor)
          << name;
    }
  }
  const auto dtypes = [](const NamedTensors& group) {
    std::string text;
    for (const auto& [name, tensor] : group) (text += to_string(tensor.dtype())) += ' ';
    return text;
  };
  EXPECT_EQ(dtypes(load_group(files / "g.safetensors")), "FLOAT32 FLOAT32 INT32 ");
  EXPECT_EQ(load_group_as_stored(files / "g.safetensors"), saved);
  EXPECT_EQ(dtypes(load_group_as_stored(files / "g.npz")), "FLOAT32 FLOAT16 INT8 ");
  EXPECT_TRUE(says(loaded("a.csv", "1\n70000\n", {.type = Type(DType::kFloat16, {-1})}),
                   "line 2, column 1: \"70000\" is out of range for FLOAT16"));
}

TEST_F(BinaryFiles, UnusableNpyIsRefusedWithTheCause) {
  for (const auto& [bytes, expected] : std::vector<std::pair<std::string, std::string>>{
           {"", "the file is empty"},
           {"1,2\n3,4\n", "offset 0: not a .npy file"},
           {npy_file("'|u1'", "(3,)", {1, 2}),
            "offset 70: the file is cut short: the data needs 1 more byte"},
           {npy_file("'|u1'", "(1,)", {1, 2}), "offset 69: the file goes on"},
           {npy_file("'<f8'", "(8000000000,)", {}), "cut short"},
           {npy_file("'<f8'", "(4294967296, 4294967296)", {}), "impossible shape"},
           {npy_file("'<f8'", "(-1,)", {}), "impossible shape"},
           {npy_file("'|O'", "(1,)", {}), "pickled"},
           {npy_file("'<c8'", "(1,)", {}), "dtype \"<c8\" is not supported"},
           {npy_file("[('a', '<f4')]", "(1,)", {}), "structured"},
           {npy_file("'<u8'", "()", Bytes(8, 0xFF)), "18446744073709551615 is out of range"},
           {npy_file("'|u1'", "()", {1}, false, 4), "version 4"}}) {
    EXPECT_TRUE(says(loaded("a.npy", bytes), expected));
  }
}

TEST_F(BinaryFiles, IdxBytesAreUnsignedAndACutFileIsAnError) {
  const std::string bytes = as_text({0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 2, 0, 127, 128, 255});
  EXPECT_EQ(loaded("a-ubyte", bytes), "UINT8[2, 2] [[0, 127], [128, 255]]");
  EXPECT_EQ(loaded("a-ubyte.gz", gzipped(bytes)), "UINT8[2, 2] [[0, 127], [128, 255]]");
  EXPECT_EQ(loaded("a.idx", as_text({0, 0, 0x0D, 1, 0, 0, 0, 1, 0xBF, 0xC0, 0, 0})),
            "FLOAT32[1] [-1.5]");
  EXPECT_TRUE(says(loaded("a-ubyte", bytes.substr(0, 15)), "offset 15: the file is cut short"));
  EXPECT_TRUE(
      says(loaded("a-ubyte.gz", gzipped(bytes.substr(0, 15))), "offset 15: the file is cut short"));
}

TEST_F(BinaryFiles, GzipMayHaveSeveralMembersButNoDamage) {
  const std::string bytes = npy_file("'|u1'", "(2,)", {1, 2});
  const std::string whole = gzipped(bytes);
  EXPECT_EQ(loaded("a.npy.gz",
                   gzipped(bytes.substr(0, 9)) + gzipped(bytes.substr(9)) + std::string(5, '\0')),
            "UINT8[2] [1, 2]");
  for (size_t size = 2; size < whole.size(); ++size) {
    EXPECT_TRUE(says(loaded("a.npy.gz", whole.substr(0, size)), "cut short")) << size;
  }
  std::string flipped = whole;
  flipped.end()[-6] ^= 1;
  EXPECT_TRUE(says(loaded("a.npy.gz", flipped), "checksum"));
}

TEST_F(BinaryFiles, ATypeAskedForConvertsOnlyWhenNoValueChanges) {
  const std::string bytes = npy_file("'<i2'", "(2,)", {1, 0, 0, 1});
  EXPECT_EQ(loaded("a.npy", bytes, {Type(DType::kFloat32, {-1})}), "FLOAT32[2] [1, 256]");
  EXPECT_TRUE(says(loaded("a.npy", bytes, {Type(DType::kUint8, {-1})}), "256"));
  EXPECT_TRUE(says(loaded("a.npy", bytes, {Type(DType::kInt32, {3})}),
                   "holds INT32[2], but INT32[3] is asked for"));
}

TEST_F(BinaryFiles, SafetensorsAreReadByNameAndCheckedWhole) {
  const std::string bytes = safetensors_file(
      R"({"b":{"dtype":"BF16","shape":[],"data_offsets":[1,3]},"__metadata__":{"format":"pt"},"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})",
      {9, 0xC0, 0x3F});
  EXPECT_EQ(loaded("a.safetensors", bytes, {.names = {"b"}}), "FLOAT32 1.5");
  EXPECT_EQ(loaded("unnamed", gzipped(bytes), {.names = {"a"}}), "UINT8[1] [9]");
  EXPECT_TRUE(says(loaded("a.safetensors", bytes), "2 tensors where one is asked for"));
  EXPECT_TRUE(says(loaded("a.safetensors", bytes, {.names = {"c"}}), "no tensor \"c\""));
  auto entry = [](const std::string& name, const std::string& shape, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets +
           "}";
  };
  for (const auto& [entries, expected] : std::vector<std::pair<std::string, std::string>>{
           {entry("a", "[3]", "[0,3]"), "cut short"},
           {entry("a", "[1]", "[0,1]"), "goes on"},
           {entry("a", "[1]", "[0,2]"), "2 bytes do not make U8[1]"},
           {entry("a", "[1]", "[1,2]"), "gap"},
           {entry("a", "[-2]", "[0,2]"), "whole numbers"},
           {entry("a", "[2]", "[0,2]") + "," + entry("b", "[2]", "[0,2]"), "overlap"},
           {entry("a", "[2]", "[0,2]") + "," + entry("a", "[2]", "[0,2]"), "twice"},
           {"\"a\":" + std::string(100'000, '['), "too deeply"},
           {"\"a\":", "header is damaged"}}) {
    EXPECT_TRUE(says(
        loaded("a.safetensors", safetensors_file("{" + entries + "}", {1, 2}), {.names = {"a"}}),
        expected));
  }
}

TEST_F(BinaryFiles, TiesInTheMetadataOfSafetensorsAreFollowed) {
  const std::string bytes = gzipped(safetensors_file(
      R"({"__metadata__":{"head":"table","format":"pt"},"table":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})",
      {9}));
  EXPECT_EQ(loaded("a.safetensors.gz", bytes, {.names = {"head"}}), "UINT8 9");
  EXPECT_TRUE(
      says(loaded("a.safetensors.gz", bytes, {.names = {"format"}}), "no tensor \"format\""));
  const std::vector<Member> both = {{"head", DType::kUint8}, {"table", DType::kUint8}};
  EXPECT_TRUE(read_members(InputFile(scratch_ / "a.safetensors.gz"), both, "", {}) ==
              std::vector<Tensor>(2, uint8_t{9}));
}

TEST_F(BinaryFiles, AHeaderLengthThatSpellsAnotherFormatsMarkIsStillSafetensors) {
  for (const size_t length : {0x8B1F, 0x088B1F, 0x4D42, 0x0800}) {
    std::string header = R"({"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    header.resize(length, ' ');
    for (const char* name : {"a.safetensors", "unnamed"}) {
      EXPECT_EQ(loaded(name, safetensors_file(header, {9})), "UINT8 9") << length;
    }
  }
}

// This takes minutes if each entry makes the parser go over those before it.
TEST_F(BinaryFiles, AGroupMayHaveVeryManyTensors) {
  NamedTensors tensors;
  for (int i = 100'000; i < 200'000; ++i) tensors.emplace_back(std::to_string(i), i);
  for (const char* name : {"a.safetensors", "a.npz"}) {
    save_group(scratch_ / name, tensors);
    EXPECT_TRUE(load_group(scratch_ / name) == tensors) << name;
  }
}

// numpy.savez and numpy.savez_compressed wrote these.
TEST_F(BinaryFiles, NpzIsReadStoredOrCompressed) {
  const std::string folder = SLUICE_SOURCE_DIR "/tests/fuzz/seeds/npz/";
  for (const char* kind : {"stored", "compressed"}) {
    const std::string bytes = file_bytes(folder + kind);
    EXPECT_EQ(loaded("a.npz", bytes, {.names = {"a"}}), "INT32[3, 2] [[1, 4], [2, 5], [3, 6]]");
    EXPECT_EQ(loaded("unnamed", bytes, {.names = {"b"}}), "FLOAT32 1.5");
    EXPECT_EQ(loaded("a.npz", bytes, {.names = {"names"}}), "STRING[2] [\"é\", \"oak\"]");
    EXPECT_TRUE(says(loaded("a.npz", bytes), "3 tensors where one is asked for"));
    EXPECT_TRUE(says(loaded("a.npz", bytes.substr(0, 300)), "damaged or cut short"));
  }
  EXPECT_TRUE(says(loaded("a.npz", file_bytes(folder + "pickled")), "pickle"));
}

TEST_F(BinaryFiles, AChangedByteOfAnNpzFailsItsChecksum) {
  save_tensor(scratch_ / "a.npz", Tensor({4}, std::vector<uint8_t>(4, '@')));
  std::string bytes = file_bytes(scratch_ / "a.npz");
  bytes[bytes.find("@@@@")] = 'A';
  EXPECT_TRUE(says(loaded("a.npz", bytes), "damaged"));
}

TEST_F(BinaryFiles, AGitLfsPointerIsCalledThat) {
  const std::string pointer =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, '0') +
      "\nsize 12345\n";
  for (const char* name : {"a.npy", "a.npz", "a.safetensors", "a.csv", "a.png", "a.idx.gz", "a"}) {
    EXPECT_TRUE(says(loaded(name, pointer), "Git LFS pointer"));
  }
}

TEST_F(BinaryFiles, WrittenBytesAreThoseThatTheFormatsDescribe) {
  save_tensor(scratch_ / "a.npy", Tensor({1}, {int32_t{258}}));
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (1,), }";
  header.resize(117, ' ');
  EXPECT_EQ(file_bytes(scratch_ / "a.npy"),
            "\x93NUMPY" + as_text({1, 0, 118, 0}) + header + "\n" + as_text({2, 1, 0, 0}));
  save_group(scratch_ / "a.safetensors", {{"a", true}, {"b", int32_t{2}}});
  EXPECT_EQ(
      file_bytes(scratch_ / "a.safetensors"),
      safetensors_file(
          R"({"a":{"data_offsets":[4,5],"dtype":"BOOL","shape":[]},"b":{"data_offsets":[0,4],"dtype":"I32","shape":[]}}      )",
          {2, 0, 0, 0, 1}));
}

TEST_F(BinaryFiles, EveryDTypeComesBackFromEveryFormat) {
  const NamedTensors tensors = {
      {"bool", Tensor({2}, {true, false})},
      {"bytes", Tensor({2, 1}, {uint8_t{0}, uint8_t{255}})},
      {"empty", Tensor::zeros(DType::kInt32, {0, 3})},
      {"f32", Tensor({2, 2}, {0.1F, -1e-45F, INFINITY, 3.4028235e38F})},
      {"f64", 0.1},
      {"i64", Tensor({2}, {INT64_MIN, INT64_MAX})},
      {"text", Tensor({2, 2}, std::vector<std::string>{"", "é,\"\n", "=1+1", "'@x"})}};
  for (const char* name :
       {"a.npy", "a.NPY.gz", "a.npz", "a.safetensors", "a.safetensors.gz", "a.csv", "a.tsv.gz"}) {
    for (const auto& [key, tensor] : tensors) {
      save_tensor(scratch_ / name, tensor);
      EXPECT_EQ(outcome_of([&] {
                  return load_tensor(scratch_ / name, {Type(tensor.dtype(), tensor.shape())});
                }),
                typed_text(tensor))
          << name;
    }
  }
  for (const char* name : {"all.safetensors.gz", "all.npz", "all.npz.gz"}) {
    save_group(scratch_ / name, tensors);
    EXPECT_TRUE(load_group(scratch_ / name) == tensors) << name;
    save_group(scratch_ / name, {});
    EXPECT_TRUE(load_group(scratch_ / name).empty()) << name;
  }
}

TEST_F(BinaryFiles, ALargeGzippedArrayStreamsRowByRow) {
  std::vector<int64_t> values(200'000);
  std::ranges::generate(values, std::mt19937_64(1));
  save_tensor(scratch_ / "a.npy.gz", Tensor({100'000, 2}, values));
  ArrayReader reader{InputFile(scratch_ / "a.npy.gz")};
  reader.skip_to_row(10);
  std::vector<int64_t> seen(values.begin(), values.begin() + 20);
  for (Tensor rows; (rows = reader.read_rows(7001)).count() > 0;) {
    seen.insert(seen.end(), rows.values<int64_t>().begin(), rows.values<int64_t>().end());
  }
  EXPECT_TRUE(seen == values);
}

TEST_F(BinaryFiles, AnArrayInFortranOrderStreamsAsRows) {
  ArrayReader reader{
      InputFile(scratch_.write("a.npy", npy_file("'|u1'", "(3, 2)", {1, 2, 3, 4, 5, 6}, true)))};
  EXPECT_EQ(typed_text(reader.read_rows(2)), "UINT8[2, 2] [[1, 4], [2, 5]]");
  EXPECT_EQ(typed_text(reader.read_rows(2)), "UINT8[1, 2] [[3, 6]]");
  EXPECT_EQ(typed_text(reader.read_rows(2)), "UINT8[0, 2] []");
}

TEST_F(BinaryFiles, RandomDamageGivesAnErrorThatNamesTheFileOrATensor) {
  std::mt19937 random(7);
  for (const std::string name : {"a.npy", "a.npy.gz", "a.npz", "a.safetensors", "a.csv"}) {
    save_tensor(scratch_ / name, Tensor({2, 2}, {1.5, 2.0, 3.0, 4.0}));
    const std::string whole = file_bytes(scratch_ / name);
    for (int trial = 0; trial < 100; ++trial) {
      std::string bytes = whole;
      bytes[random() % bytes.size()] = static_cast<char>(random());
      const std::string outcome = loaded(name, bytes);
      EXPECT_TRUE(outcome.starts_with(scratch_ / name) || outcome.starts_with("FLOAT")) << outcome;
    }
  }
}

}  // namespace
}  // namespace sluice
