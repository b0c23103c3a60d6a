#include "doppio/tests/robustness/files.h"

#include <gtest/gtest.h>
#include <unistd.h>
#include <zip.h>

#include "doppio/utils/error.h"
#include "doppio/utils/file.h"

namespace doppio::test {

std::string Deflated(const std::vector<std::pair<std::string, std::string>>& members) {
  const std::string path = Format("{}deflated-{}.zip", testing::TempDir(), getpid());
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  DOPPIO_ENFORCE(archive, "cannot make {}", path);
  for (const auto& [name, bytes] : members) {
    const int64_t index = zip_file_add(
        archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, 6);
    zip_file_set_dostime(archive, index, 0, 1 << 5 | 1, 0);
  }
  DOPPIO_ENFORCE(zip_close(archive) == 0, "cannot write {}", path);
  const MappedFile file(path);
  unlink(path.c_str());
  return std::string(file.bytes);
}

}  // namespace doppio::test
