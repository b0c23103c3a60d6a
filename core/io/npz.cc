#include "doppio/core/io/npz.h"

#include <zip.h>

#include <deque>
#include <filesystem>
#include <memory>
#include <vector>

#include "doppio/core/io/npy.h"
#include "doppio/core/storage.h"
#include "doppio/utils/file.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive Open(const std::string& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  Fail("it is cut off, or not an .npz file ({})", cause);
}

// The members that hold arrays. What they claim is checked before any of them is inflated.
std::vector<zip_stat_t> Members(zip_t* archive, uint64_t file_size) {
  constexpr uint64_t kDeflateRatio = 1032;  // the most that the format can reach
  std::vector<zip_stat_t> members;
  uint64_t room = MemoryLimit();
  for (int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t member;
    DOPPIO_ENFORCE(zip_stat_index(archive, i, 0, &member) == 0, "{}", zip_strerror(archive));
    // Other archivers add these.
    const std::string_view name = member.name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    const uint64_t ratio = member.comp_method == ZIP_CM_STORE ? 1 : kDeflateRatio;
    const bool is_bounded = ratio == 1 || member.comp_method == ZIP_CM_DEFLATE;
    DOPPIO_ENFORCE(
        member.comp_size <= file_size && !(is_bounded && member.size > member.comp_size * ratio),
        "it is damaged: {} claims {} bytes, more than the file holds", Quote(name), member.size);
    DOPPIO_ENFORCE(member.size <= room, "it unpacks to more than the memory limit of {} MiB",
                   MemoryLimit() >> 20);
    file_size -= member.comp_size;
    room -= member.size;
    members.push_back(member);
  }
  return members;
}

Tensor ReadMember(zip_t* archive, const zip_stat_t& member) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, member.index, 0), zip_fclose);
  DOPPIO_ENFORCE(file, "{}", zip_strerror(archive));
  const auto read = [&](char* to, int64_t count) {
    const int64_t got = zip_fread(file.get(), to, count);
    DOPPIO_ENFORCE(got >= 0, "it is damaged ({})", zip_file_strerror(file.get()));
    return got;
  };
  Tensor tensor = ReadNpy(member.size, [&](char* to, int64_t count) {
    DOPPIO_ENFORCE(read(to, count) == count, "it is cut off");
  });
  char past_the_end = 0;  // reading on to the end has the checksum compared
  DOPPIO_ENFORCE(read(&past_the_end, 1) == 0, "it holds more than its header says");
  return tensor;
}

}  // namespace

NamedTensors ReadNpz(const std::string& path) {
  const Archive archive = Open(path, ZIP_RDONLY);
  NamedTensors tensors;
  for (const zip_stat_t& member : Members(archive.get(), std::filesystem::file_size(path))) {
    std::string_view name = member.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    AboutFile(member.name, [&] { tensors.emplace_back(name, ReadMember(archive.get(), member)); });
  }
  return tensors;
}

void WriteNpz(const std::string& path, const NamedTensors& tensors) {
  std::deque<NpyImage> images;  // libzip reads them when the archive is closed
  Archive archive = Open(path, ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&](bool ok) {
    DOPPIO_ENFORCE(ok, "cannot write it: {}", zip_strerror(archive.get()));
  };
  check(zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1) == 0);
  for (const auto& [name, tensor] : tensors) {
    DOPPIO_ENFORCE(!name.contains('\0') && name.size() < 65000,
                   "the name {} has a NUL or is too long for an .npz file", Quote(name));
    const NpyImage& image = images.emplace_back(tensor);
    const auto fragment = [](std::string_view bytes) {
      return zip_buffer_fragment_t{reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data())),
                                   bytes.size()};
    };
    const zip_buffer_fragment_t fragments[] = {fragment(image.header), fragment(image.data())};
    zip_source_t* source = zip_source_buffer_fragment(archive.get(), fragments, 2, 0);
    check(source);
    const int64_t index =
        zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    DOPPIO_ENFORCE(index >= 0 || zip_error_code_zip(zip_get_error(archive.get())) != ZIP_ER_INVAL,
                   "the name {} is not UTF-8 text, so it cannot go into an .npz file", Quote(name));
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    // A fixed date, 1 January 1980, so that the same tensors give the same file.
    check(zip_file_set_dostime(archive.get(), index, 0, 1 << 5 | 1, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing has freed it
}

}  // namespace doppio
