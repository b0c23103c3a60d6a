// Preloaded into the runner, it stops a save at a chosen point. Each write to a file, fsync and
// rename is a point. FAULT_AT=N picks the Nth, and FAULT=kill kills the process there, halfway
// through a write; FAULT=full makes that call and all later ones fail as on a full disk.

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace {

bool IsDue() {
  static int points = 0;
  const char* at = std::getenv("FAULT_AT");
  return at && ++points >= std::strtol(at, nullptr, 10);
}

int Fault() {
  const char* kind = std::getenv("FAULT");
  if (kind && *kind == 'k') std::raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

}  // namespace

extern "C" ssize_t write(int fd, const void* bytes, size_t count) {
  struct stat file = {};
  if (fd <= STDERR_FILENO || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || !IsDue())
    return syscall(SYS_write, fd, bytes, count);
  syscall(SYS_write, fd, bytes, count / 2);
  return Fault();
}

extern "C" int fsync(int fd) { return IsDue() ? Fault() : syscall(SYS_fsync, fd); }

extern "C" int rename(const char* from, const char* to) {
  constexpr int kCurrentFolder = -100;  // AT_FDCWD
  return IsDue() ? Fault() : syscall(SYS_renameat, kCurrentFolder, from, kCurrentFolder, to);
}
