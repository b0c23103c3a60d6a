// Files as people have them, files in the wrong place, and files that claim too much.

#include "doppio/tests/robustness/files.h"

#include <cstring>
#include <filesystem>
#include <fstream>

#include "doppio/core/io/minidb.h"
#include "doppio/core/io/net_file.h"
#include "doppio/core/io/npy.h"
#include "doppio/tests/support/fresh_memory.h"
#include "doppio/tests/support/support.h"
#include "doppio/utils/machine.h"

namespace doppio::test {
namespace {

namespace fs = std::filesystem;
using enum DataType;
using namespace std::string_literals;

const std::string kNet =
    "# caf\xc3\xa9\nop {\n  type: 'Relu'\n  device_option { device_type: 1 }\n}\n";

std::string Put(const std::string& name, const std::string& bytes) {
  std::string path = testing::TempDir() + name;
  fs::create_directories(fs::path(path).parent_path());
  std::ofstream(path) << bytes;
  return path;
}

std::string BytesOf(const std::string& path) { return std::string(MappedFile(path).bytes); }

std::string Written(const std::string& name) {
  WriteTensors(testing::TempDir() + name, {{"x", MakeTensor(kFloat, {2}, {1, 2})}});
  return BytesOf(testing::TempDir() + name);
}

std::string Replaced(std::string text, const std::string& old, const std::string& by) {
  for (size_t at = 0; (at = text.find(old, at)) != text.npos; at += by.size())
    text.replace(at, old.size(), by);
  return text;
}

std::string Field(const std::string& tag, const std::string& bytes) {
  return tag + static_cast<char>(bytes.size()) + bytes;
}

std::string Zeros(int64_t count) {
  return NpyImage(Tensor(kUInt8, {count})).header + std::string(count, '\0');
}

TEST(Files, NetsFromOtherSystemsAndYearsAreTheSameNet) {
  const std::string binary = ParseNet(kNet).SerializeAsString();
  std::string little = "\xff\xfe", big = "\xfe\xff";
  for (const char c : Replaced(kNet, "\xc3\xa9", "\xe9")) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& form :
       {Replaced(kNet, "\n", "\r"), Replaced(kNet, "\n", "\r\n"), little, big,
        Replaced(kNet, "type: 1", "type: CUDA"), Replaced(kNet, "# ", "# \33[1m")}) {
    EXPECT_EQ(ParseNet(form).SerializeAsString(), binary) << form;
  }
  EXPECT_EQ(ParseNet("device_option { hip_gpu_id: 3 }").device_option().device_id(), 3);
  EXPECT_TRUE(Refuses([] { ParseNet(kNet + "\33"); }, "line 6"));
  EXPECT_TRUE(Refuses([&] { ParseNet(little + "x"); }, "UTF-16"));
}

TEST(Files, ANetWithUnknownFieldsCanBeWrittenAsText) {
  const std::string path = testing::TempDir() + "unknown.pbtxt";
  WriteNet(path, ParseNet(Field("\x12", Field("\x22", "Relu") + "\xf8\7\1") + "\xf8\7\1"));
  EXPECT_EQ(ReadNet(path).op(0).type(), "Relu");
}

TEST(Files, EveryReaderNamesWhatIsNotOurs) {
  const std::pair<std::string, const char*> files[] = {
      {"version https://git-lfs.example/spec/v1\nsize 12\n", "Git LFS pointer"},
      {"\x08\x07" + Field("\x12", "maker") + Field("\x3a", Field("\x12", "g")), "ONNX"},
      {"\x08\x07" + Field("\x3a", Field("\x12", "g")), "ONNX"},
      {"name: 'n'\ninput: 'data'\nlayer { type: 'ReLU' }", "Caffe 1"},
      {Field("\x0a", "n") + Field("\xa2\6", Field("\x0a", "a") + Field("\x12", "ReLU")), "Caffe 1"},
      {Field("\x12", Field("\x22", "conv1") + "\x28\4"), "Caffe 1"},
      {"\x80\4\x95\1", "pickle"},
      {Deflated({{"model/data.pkl", "\x80\2"}}), "PyTorch"},
      {"\n<!DOCTYPE html>\n<html>", "web page"},
      {"\x1f\x8b\x08", "gzip"},
  };
  for (const auto& [bytes, name] : files) {
    const std::string path = Put("foreign", bytes);
    EXPECT_TRUE(Refuses([&] { ReadNet(path); }, name));
    EXPECT_TRUE(Refuses([&] { ReadTensor(path); }, name));
    EXPECT_TRUE(Refuses([&] { ReadTensors(path); }, name));
    EXPECT_TRUE(Refuses([&] { MiniDb{MappedFile(path)}; }, name));
  }
}

TEST(Files, OursInTheWrongPlaceAreNamed) {
  EXPECT_TRUE(Refuses([] { ParseNet(Written("x.npy")); }, "it is an .npy array"));
  EXPECT_TRUE(Refuses([] { ParseNet(Written("x.npz")); }, "it is an .npz"));
  EXPECT_TRUE(Refuses([] { ParseNet(Written("x.safetensors")); }, "it is a safetensors"));
  EXPECT_TRUE(Refuses([] { ParseNet(Written("x.minidb")); }, "it is a minidb"));
  EXPECT_TRUE(Refuses([] { ReadTensors(Put("w.npz", Written("x.npy"))); }, "it is an .npy array"));
  EXPECT_TRUE(Refuses([] { ReadTensors(Put("w", kNet)); }, "it is a net"));
  EXPECT_TRUE(
      Refuses([] { ReadTensors(Put("w", ParseNet(kNet).SerializeAsString())); }, "it is a net"));
  EXPECT_TRUE(Refuses([] { ReadTensors(Put("w", "")); }, "it is empty"));
}

TEST(Files, PassesOverWhatHoldsNoNumbers) {
  const std::string zip = Deflated({{"x.npy", Zeros(3)}, {"__MACOSX/._x.npy", "?"}, {"sub/", ""}});
  EXPECT_EQ(ReadTensors(Put("finder.npz", zip)).size(), 1);

  const std::string unset = Field("\x0a", "u") + Field("\x12", "Tensor") + Field("\x1a", "\x10\0"s);
  const std::string record = "\1\0\0\0"s + static_cast<char>(unset.size()) + "\0\0\0u"s + unset;
  EXPECT_EQ(ReadTensors(Put("unset.minidb", Written("x.minidb") + record)).size(), 1);
}

TEST(Files, ReadsTheOnlyTensorOfAList) {
  TensorProtos list;
  list.add_protos()->add_dims(1);
  list.mutable_protos(0)->add_float_data(7);
  EXPECT_TRUE(
      Close(ReadTensor(Put("list.pb", list.SerializeAsString())), MakeTensor(kFloat, {1}, {7})));
}

TEST(Limits, AnArchiveIsJudgedBeforeItIsInflated) {
  const std::string member = Zeros(600'000);
  const std::string two = Put("two.npz", Deflated({{"a.npy", member}, {"b.npy", member}}));
  std::string liar = Deflated({{"a.npy", member}});
  const uint32_t claim = 4'000'000'000;
  std::memcpy(&liar[22], &claim, 4);
  std::memcpy(&liar[liar.rfind("PK\1\2") + 24], &claim, 4);
  EXPECT_TRUE(Refuses([&] { ReadTensors(Put("liar.npz", liar)); }, "more than the file holds"));
  EXPECT_EQ(ReadTensors(two).size(), 2);
  const ScopedMemoryLimit limit(1 << 20);
  EXPECT_TRUE(Refuses([&] { ReadTensors(two); }, "unpacks to more than the memory limit"));
}

TEST(Limits, ASafetensorsHeaderCannotAskForMoreThanItsFile) {
  const auto read = [](const std::string& header) {
    return [=] {
      ReadTensors(Put("h", static_cast<char>(header.size()) + std::string(7, 0) + header + "1234"));
    };
  };
  const std::string entry = R"({"dtype":"BOOL","shape":[4],"data_offsets":[0,4]})";
  EXPECT_TRUE(Refuses(read(R"({"a":)" + entry + R"(,"b":)" + entry + "}"), "overlap"));
  EXPECT_TRUE(Refuses(read(R"({"a":)" + std::string(120, '[')), "nested"));
  EXPECT_NO_THROW(read(R"({"\")" + std::string(120, '[') + R"(":)" + entry + "}")());
}

TEST(Limits, MemoryCountsWhatIsAlive) {
  const ScopedMemoryLimit limit(1000);
  Tensor first(kUInt8, {600});
  EXPECT_TRUE(
      Refuses([] { Tensor(kUInt8, {600}); }, "600 bytes are in use, and the limit is 1000"));
  first = {};
  EXPECT_NO_THROW(Tensor(kUInt8, {1000}));
  FreshMemory::largest = 500;
  EXPECT_TRUE(Refuses([] { Tensor(kUInt8, {600}); }, "the system refused"));
  EXPECT_NO_THROW(Tensor(kUInt8, {500}));
}

TEST(Limits, ComeFromControlGroupsOfEitherVersion) {
  Put("v2/proc/self/cgroup", "0::/pod/app\n");
  Put("v2/sys/fs/cgroup/pod/memory.max", "5000\n");
  Put("v2/sys/fs/cgroup/pod/app/memory.max", "max\n");
  Put("v2/sys/fs/cgroup/pod/cpu.max", "max 100000\n");
  Put("v2/sys/fs/cgroup/pod/app/cpu.max", "50000 100000\n");
  // In a container, the group is mounted in place of the root.
  Put("v1/proc/self/cgroup", "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n");
  Put("v1/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  Put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  Put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  for (const char* root : {"v1", "v2"}) {
    EXPECT_EQ(UsableMemory(testing::TempDir() + root), 5000);
    EXPECT_EQ(UsableCpus(testing::TempDir() + root), 1);
  }
  EXPECT_GT(UsableMemory(testing::TempDir() + "none"), 1 << 20);
}

TEST(Outputs, AreReplacedAllOrNone) {
  const std::string file = Put("kept.npz", "old"), outside = Put("outside", "old");
  const std::string folder = fs::path(Put("out/a.npy", "old")).parent_path();
  fs::create_symlink(outside, folder + "/b.npy");
  const Tensor x = MakeTensor(kFloat, {}, {1});
  const auto write = [&](const std::string& blob) {
    TensorWriter writer;
    writer.AddFile(file, {{"x", x}});
    writer.AddFolder(folder, {{"a", x}, {blob, x}});
    writer.Commit();
  };
  EXPECT_TRUE(Refuses([&] { write("b"); }, "b.npy: it exists and is a link"));
  EXPECT_TRUE(Refuses([&] { write(std::string(300, 'b')); }, "too long"));
  EXPECT_TRUE(Refuses([&] { WriteTensors(file, {{"\xff", x}}); }, "not UTF-8"));
  EXPECT_TRUE(Refuses([&] { WriteTensors(file, {{std::string(70'000, 'b'), x}}); }, "too long"));
  EXPECT_EQ(BytesOf(file) + BytesOf(outside) + BytesOf(folder + "/a.npy"), "oldoldold");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
  write("c");
  EXPECT_TRUE(Close(ReadTensors(file)[0].second, ReadTensor(folder + "/c.npy")));
}

}  // namespace
}  // namespace doppio::test
