#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "doppio/utils/function_ref.h"

namespace doppio {

// A file's bytes, mapped read-only. They stay valid while `owner` has a holder.
struct MappedFile {
  explicit MappedFile(const std::string& path);

  std::string_view bytes;
  std::shared_ptr<void> owner;
};

// A file that appears under its name whole, and synced, or not at all.
class AtomicFile {
 public:
  // Creates a temporary file beside `path`.
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  // Removes the temporary file unless Commit was called.
  ~AtomicFile();

  void Write(std::string_view bytes);
  // For a library that writes by name, in place of Write.
  const std::string& temporary_path() const { return temporary_; }
  // Puts the bytes on the disk, after which Commit has little left that can fail.
  void Sync();
  void Commit();

  // Removes the temporary files that killed processes have left for `path`. Fails if it could not
  // be written.
  static void RemoveLeftovers(const std::string& path);

 private:
  std::string path_;
  std::string temporary_;
  bool synced_ = false;
  bool committed_ = false;
};

// Runs `action`, and puts `path` in front of the message of any Error from it. Failures of the
// system, and a lack of memory, become such Errors too.
void AboutFile(const std::string& path, FunctionRef<void()> action);

}  // namespace doppio
