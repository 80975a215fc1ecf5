// Atomic writes, folders, values as text, and DLPack.

#include <array>

#include "io/dlpack_versions.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/parse.h"
#include "sluice/dlpack.h"
#include "sluice/tensor_files.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

using Names = std::vector<std::string>;

TEST(AtomicFile, TheOldFileStaysUntilCommitAndAFailureLeavesNothing) {
  const Scratch scratch;
  const std::string file = scratch.write("a.npy", "old");
  {
    AtomicFile abandoned(file);
    abandoned.write(std::string(100'000, 'x'));
    EXPECT_EQ(file_bytes(file), "old");
  }
  EXPECT_TRUE(says(outcome_of([&] { save_tensor(file, "\xFF"); }), "a.npy: NumPy cannot hold"));
  EXPECT_EQ(file_bytes(file), "old");
  EXPECT_EQ(scratch.names(), Names{"a.npy"});
}

TEST(AtomicFile, KeepsLinksAndPermissions) {
  const Scratch scratch;
  const std::string file = scratch.write("a", "old");
  const auto private_file =
      std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  std::filesystem::permissions(file, private_file);
  std::filesystem::create_symlink("a", scratch / "link");
  write_file(scratch / "link", "new");
  EXPECT_EQ(file_bytes(file), "new");
  EXPECT_EQ(std::filesystem::status(file).permissions(), private_file);
}

TEST(AtomicFile, ReportsAFullDiskOrAMissingFolder) {
  EXPECT_EQ(outcome_of([] { write_file("/dev/full", "x"); }),
            "/dev/full: cannot write: No space left on device");
  const Scratch scratch;
  EXPECT_TRUE(says(outcome_of([&] { write_file(scratch / "no/a", "x"); }),
                   "no/a: cannot write: No such file"));
}

TEST(Folders, AreListedInOrderWithoutHiddenFilesOrLoops) {
  const Scratch scratch;
  for (const char* name :
       {"b.PNG", "a.txt", "c/z.png", "c/._z.png", ".git/x.png", "__MACOSX/y.png"})
    scratch.write(name, "");
  std::filesystem::create_directory_symlink("..", scratch / "c/up");
  EXPECT_EQ(list_files(scratch.folder(), {}, false), (Names{scratch / "a.txt", scratch / "b.PNG"}));
  EXPECT_EQ(list_files(scratch.folder(), Names{"png"}, true),
            (Names{scratch / "b.PNG", scratch / "c/z.png"}));
  EXPECT_TRUE(says(outcome_of<InvalidInput>([&] { list_files(scratch / "no", {}, false); }),
                   "no: cannot list"));
}

TEST(ValuesAsText, AreReadAsTheTypeAskedFor) {
  const Type matrix(DType::kInt32, {-1, 2});
  const Type words(DType::kString, {-1});
  for (const auto& [text, type, expected] : std::vector<std::tuple<std::string, Type, std::string>>{
           {"1e3", DType::kInt64, "INT64 1000"},
           {"-inf", DType::kFloat32, "FLOAT32 -inf"},
           {"True", DType::kBool, "BOOL true"},
           {" [a, b] ", DType::kString, "STRING  [a, b] "},
           {" [[1, 2], [3,4]] ", matrix, "INT32[2, 2] [[1, 2], [3, 4]]"},
           {"[]", matrix, "INT32[0, 2] []"},
           {"a b, \"c,d\"", words, "STRING[2] [\"a b\", \"c,d\"]"},
           {"", DType::kInt64, "\"\" is not a number"},
           {"0x10", DType::kInt64, "\"0x10\" is not a number"},
           {"9223372036854775808", DType::kInt64, "out of range"},
           {"1e39", DType::kFloat32, "out of range"},
           {"2", DType::kBool, "not a BOOL"},
           {"[[1, 2], [3]]", matrix, "differ in length"},
           {"[[1, 2, 3]]", matrix, "[1, 3]"},
           {"[[1, 2]", matrix, "closing bracket"},
           {"[1, 2]", matrix, "opening bracket"},
           {"[[[1]]]", matrix, "more brackets"},
           {"1", Type::channel({}), "C++ host"}}) {
    EXPECT_TRUE(says(outcome_of([&] { return parse_text(text, type).tensor(); }), expected));
  }
  EXPECT_EQ(to_string(parse_text("[[1], [2, 3]]", Type::list(Type(DType::kInt64, {-1})))),
            "[[1], [2, 3]]");
}

struct ForeignTensor {
  std::array<float, 6> data = {1, 2, 3, 4, 5, 6};
  std::array<int64_t, 2> shape = {2, 3};
  int deleted = 0;
  DLManagedTensor managed = {
      {data.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()},
      this,
      [](DLManagedTensor* self) { ++static_cast<ForeignTensor*>(self->manager_ctx)->deleted; }};
};

TEST(Dlpack, AnImportSharesTheBufferAndWritesToItOnlyIfAllowed) {
  for (const Sharing sharing : {Sharing::kReadOnly, Sharing::kWritable}) {
    ForeignTensor foreign;
    {
      Tensor tensor = from_dlpack(&foreign.managed, sharing);
      EXPECT_EQ(tensor.values<float>().data(), foreign.data.data());
      EXPECT_EQ(foreign.deleted, 0);
      tensor.mutable_values<float>()[0] = 9;
    }
    EXPECT_EQ(foreign.data[0], sharing == Sharing::kWritable ? 9 : 1);
    EXPECT_EQ(foreign.deleted, 1);
  }
}

TEST(Dlpack, AStridedImportIsCopiedAndAnUnusableOneIsLeftAlone) {
  ForeignTensor foreign;
  std::array<int64_t, 2> strides = {-1, 2};
  foreign.managed.dl_tensor.strides = strides.data();
  foreign.managed.dl_tensor.byte_offset = sizeof(float);
  EXPECT_EQ(typed_text(from_dlpack(&foreign.managed)), "FLOAT32[2, 3] [[2, 4, 6], [1, 3, 5]]");
  foreign.managed.dl_tensor.dtype.bits = 128;
  EXPECT_THROW(from_dlpack(&foreign.managed), InvalidInput);
  foreign.managed.dl_tensor.device.device_type = kDLCUDA;
  EXPECT_TRUE(says(outcome_of([&] { return from_dlpack(&foreign.managed); }), "CPU"));
  EXPECT_EQ(foreign.deleted, 1);
}

TEST(Dlpack, AWritableExportUnsharesFirst) {
  Tensor tensor({2}, {1, 2});
  const void* buffer = tensor.values<int32_t>().data();
  DLManagedTensor* copy = to_dlpack(tensor);
  static_cast<int32_t*>(copy->dl_tensor.data)[0] = 9;
  EXPECT_EQ(typed_text(from_dlpack(copy)), "INT32[2] [9, 2]");
  EXPECT_EQ(typed_text(tensor), "INT32[2] [1, 2]");
  EXPECT_EQ(from_dlpack(to_dlpack(tensor, Sharing::kReadOnly)).values<int32_t>().data(), buffer);
  EXPECT_EQ(from_dlpack(to_dlpack(std::move(tensor))).values<int32_t>().data(), buffer);
  EXPECT_EQ(typed_text(from_dlpack(to_dlpack(true))), "BOOL true");
  EXPECT_THROW(to_dlpack("text"), InvalidInput);
}

TEST(Dlpack, NarrowDTypesHaveTheirOwnCodes) {
  for (const auto& [tensor, code, bits] : std::vector<std::tuple<Tensor, int, int>>{
           {int8_t{-3}, kDLInt, 8}, {Float16(1.5), kDLFloat, 16}, {BFloat16(1.5), kDLBfloat, 16}}) {
    DLManagedTensor* managed = to_dlpack(tensor);
    EXPECT_EQ(managed->dl_tensor.dtype.code, code);
    EXPECT_EQ(managed->dl_tensor.dtype.bits, bits);
    EXPECT_EQ(typed_text(from_dlpack(managed)), typed_text(tensor));
  }
}

TEST(Dlpack, AVersionedImportThatIsFlaggedReadOnlyIsNeverWrittenTo) {
  for (const uint64_t flags : {0, 1}) {
    ForeignTensor foreign;
    DLManagedTensorVersioned managed{
        {1, 7}, &foreign.deleted, nullptr, flags, foreign.managed.dl_tensor};
    managed.deleter = [](auto* self) { ++*static_cast<int*>(self->manager_ctx); };
    {
      Tensor tensor = from_dlpack_versioned(&managed, Sharing::kWritable);
      EXPECT_EQ(tensor.values<float>().data(), foreign.data.data());
      tensor.mutable_values<float>()[0] = 9;
    }
    EXPECT_EQ(foreign.data[0], flags == 0 ? 9 : 1);
    managed.version.major = 2;
    EXPECT_TRUE(says(outcome_of([&] { return from_dlpack_versioned(&managed); }), "version 2.7"));
    EXPECT_EQ(foreign.deleted, 1);
  }
}

TEST(Dlpack, AVersionedExportSaysWhetherItIsReadOnlyOrACopy) {
  const auto flags_of = [](DLManagedTensorVersioned* managed) {
    EXPECT_EQ(managed->version.major, 1);
    const uint64_t flags = managed->flags;
    EXPECT_EQ(typed_text(from_dlpack_versioned(managed)), "INT32[2] [1, 2]");
    return flags;
  };
  Tensor tensor({2}, {1, 2});
  EXPECT_EQ(flags_of(to_dlpack_versioned(tensor, Sharing::kReadOnly)), 1);
  EXPECT_EQ(flags_of(to_dlpack_versioned(tensor)), 2);
  EXPECT_EQ(flags_of(to_dlpack_versioned(std::move(tensor))), 0);
}

}  // namespace
}  // namespace sluice
