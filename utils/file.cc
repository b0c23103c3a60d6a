#include "doppio/utils/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include "doppio/utils/error.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

void CheckSystem(bool ok, const char* doing) {
  DOPPIO_ENFORCE(ok, "cannot {}: {}", doing, std::strerror(errno));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags, const char* doing)
      : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    CheckSystem(fd_ >= 0, doing);
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(fd_); }

  operator int() const { return fd_; }

 private:
  int fd_;
};

std::string FolderOf(const std::string& path) {
  return std::filesystem::absolute(path).parent_path();
}

std::string TemporaryPrefix(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return Format("{}/.doppio-{:016x}-", FolderOf(path), std::hash<std::string>()(name));
}

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK, "open it");
  struct stat status;
  CheckSystem(fstat(file, &status) == 0, "read it");
  DOPPIO_ENFORCE(S_ISREG(status.st_mode), "it is {}, not a file",
                 S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  const size_t size = status.st_size;
  if (size == 0) return;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  CheckSystem(data != MAP_FAILED, "map it");
  owner.reset(data, [size](void* mapped) { munmap(mapped, size); });
  bytes = {static_cast<const char*>(data), size};
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  // An existing file keeps its permissions, and a link to it stays a link.
  struct stat status;
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists) {
    DOPPIO_ENFORCE(S_ISREG(status.st_mode), "it exists and is not a file");
    CheckSystem(access(path_.c_str(), W_OK) == 0, "write it");
    path_ = std::filesystem::canonical(path_);
  }
  std::random_device random;
  temporary_ = Format("{}{:08x}{:08x}.part", TemporaryPrefix(path_), random(), random());
  const Descriptor file(temporary_, O_WRONLY | O_CREAT | O_EXCL, "write it");
  if (exists) fchmod(file, (status.st_mode & 0777) | S_IRUSR | S_IWUSR);
}

AtomicFile::~AtomicFile() {
  if (!committed_) unlink(temporary_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  synced_ = false;
  const Descriptor file(temporary_, O_WRONLY | O_APPEND, "write it");
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    CheckSystem(written >= 0 || errno == EINTR, "write it");
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::Sync() {
  CheckSystem(fsync(Descriptor(temporary_, O_RDONLY, "write it")) == 0, "write it");
  synced_ = true;
}

void AtomicFile::Commit() {
  if (!synced_) Sync();
  CheckSystem(rename(temporary_.c_str(), path_.c_str()) == 0, "write it");
  committed_ = true;
  CheckSystem(fsync(Descriptor(FolderOf(path_), O_RDONLY, "sync its folder")) == 0,
              "sync its folder");
}

void AtomicFile::RemoveLeftovers(const std::string& path) {
  // Making one also shows that the folder can be written.
  const std::string prefix = TemporaryPrefix(AtomicFile(path).path_);
  for (const auto& entry : std::filesystem::directory_iterator(FolderOf(prefix))) {
    if (entry.path().string().starts_with(prefix)) unlink(entry.path().c_str());
  }
}

void AboutFile(const std::string& path, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    Fail("{}: {}", Escape(path), error.what());
  } catch (const std::system_error& error) {
    Fail("{}: {}", Escape(path), error.code().message());  // its own text has the raw path
  } catch (const std::bad_alloc&) {
    Fail("{}: out of memory", Escape(path));
  }
}

}  // namespace doppio
