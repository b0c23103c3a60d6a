#include <filesystem>
#include <fstream>

#include "doppio/core/io/checkpoint.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class CheckpointParts : public testing::Test {
 protected:
  void SetUp() override {
    fs::remove_all(home_);
    fs::create_directory(home_);
  }

  static NamedTensors One(const char* name, double value) {
    return {{name, MakeTensor(DataType::kFloat, {1}, {value})}};
  }
  static void Put(const fs::path& file, const std::string& header, const std::string& data = "") {
    std::ofstream(file) << static_cast<char>(header.size()) << std::string(7, '\0') << header
                        << data;
  }
  // Both weights get the iteration's number. Returns the folder.
  static std::string Save(const std::string& path, int64_t iteration, bool finish = true) {
    std::string folder = PickPartsFolder(path);
    SaveCheckpointPart(path, folder, 0, {iteration, One("v", iteration)});
    SaveCheckpointPart(path, folder, 1, {iteration, One("w", iteration)});
    if (finish) SaveCheckpointManifest(path, folder, 2, iteration);
    return folder;
  }
  static double Saved(const std::string& path) {
    return Values(LoadCheckpoint(path, One("w", 0), {"v"}).state.at(0).second).at(0);
  }

  const fs::path home_ = testing::TempDir() + "/parts";
  const std::string path_ = home_ / "c.safetensors";
};

// Users have stored these bytes, so every later version must read them.
TEST_F(CheckpointParts, ReadsVersion2) {
  Put(path_,
      R"({"__metadata__":{"doppio_checkpoint":"2","folder":"f","iteration":"12","part_count":"2"}})");
  fs::create_directory(home_ / "f");
  Put(home_ / "f/12-rank0.safetensors",
      R"({"__metadata__":{"doppio_checkpoint_part":"0","iteration":"12"},"v":{"data_offsets":[0,4],"dtype":"F32","shape":[1]}})",
      "\0\0\0\x40"s);
  Put(home_ / "f/12-rank1.safetensors",
      R"({"__metadata__":{"doppio_checkpoint_part":"1","iteration":"12"},"w":{"data_offsets":[0,4],"dtype":"F32","shape":[1]}})",
      "\0\0\x80\x3f"s);
  EXPECT_EQ(LoadCheckpoint(path_, One("w", 0), {"v"}).iteration, 12);
  EXPECT_EQ(Saved(path_), 1);
  const NamedTensors all = ReadTensors(path_);
  ASSERT_EQ(all.size(), 2);
  EXPECT_TRUE(Close(all[0].second, One("v", 2)[0].second));
  EXPECT_TRUE(Refuses([&] { LoadCheckpoint(path_, One("w", 0)); }, "also holds \"v\""));
}

TEST_F(CheckpointParts, AnUnfinishedSaveLeavesTheOldSetAndTheNextClearsItAway) {
  const fs::path folder = home_ / Save(path_, 1);
  Save(path_, 2, /*finish=*/false);
  EXPECT_EQ(Saved(path_), 1);
  EXPECT_TRUE(Refuses([&] { SaveCheckpointManifest(path_, folder.filename(), 3, 2); }, "2-rank2"));
  EXPECT_EQ(Saved(path_), 1);
  Save(path_, 3);
  EXPECT_EQ(Saved(path_), 3);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

TEST_F(CheckpointParts, ACopiedOrMovedManifestCostsNoOtherItsParts) {
  Save(path_, 1);
  const std::string copy = home_ / "copy", moved = home_ / "moved";
  fs::copy_file(path_, copy);
  Save(copy, 2);
  fs::rename(path_, moved);
  Save(path_, 3);
  EXPECT_EQ(Saved(moved), 1);
  EXPECT_EQ(Saved(copy), 2);
  EXPECT_EQ(Saved(path_), 3);
}

TEST_F(CheckpointParts, RefusesWrongPartsAndFoldersElsewhere) {
  const fs::path folder = home_ / Save(path_, 1);
  const auto refuses = [&](const char* text) { return Refuses([&] { Saved(path_); }, text); };
  EXPECT_TRUE(Refuses([&] { Saved(folder / "1-rank1.safetensors"); }, "one part of a checkpoint"));
  Save(path_, 2, /*finish=*/false);
  fs::rename(folder / "2-rank1.safetensors", folder / "1-rank1.safetensors");
  EXPECT_TRUE(refuses("not the part that its name says"));
  fs::remove(folder / "1-rank1.safetensors");
  EXPECT_TRUE(refuses("1-rank1.safetensors: cannot open it"));
  Put(path_,
      R"({"__metadata__":{"doppio_checkpoint":"2","folder":"../f","iteration":"1","part_count":"1"}})");
  EXPECT_TRUE(refuses("not a plain name"));
  Put(path_, R"({"__metadata__":{"doppio_checkpoint":"3"}})");
  EXPECT_TRUE(refuses("needs a later Doppio"));
}

}  // namespace
}  // namespace doppio::test
