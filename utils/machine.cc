#include "doppio/utils/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>
#include <vector>

#include "doppio/utils/host_device.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

// The folders of the process's control group and of all above it, whose limits hold too. A line of
// /proc/self/cgroup is "id:controllers:path", with no controllers in version 2.
std::vector<std::string> ControlGroups(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && !std::ranges::contains(Split(controllers, ','), controller))
      continue;
    std::string folder = root + "/sys/fs/cgroup/";
    folder += controllers;
    for (const std::string& step : Split(path, '/')) folders.push_back(folder += step + "/");
  }
  return folders;
}

// 0 if the file is missing, or says "max".
int64_t NumberIn(const std::string& file) {
  int64_t number = 0;
  std::ifstream(file) >> number;
  return number;
}

}  // namespace

int64_t UsableCpus(const std::string& root) {
  cpu_set_t set;
  int64_t cpus = sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set)
                                                              : std::thread::hardware_concurrency();
  for (const std::string& group : ControlGroups(root, "cpu")) {
    int64_t quota = NumberIn(group + "cpu.cfs_quota_us");
    int64_t period = NumberIn(group + "cpu.cfs_period_us");
    std::ifstream(group + "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0) cpus = std::min(cpus, CeilDiv(quota, period));
  }
  return std::max<int64_t>(cpus, 1);
}

int64_t UsableMemory(const std::string& root) {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (rlimit limit; getrlimit(RLIMIT_AS, &limit) == 0) bytes = std::min(bytes, limit.rlim_cur);
  for (const std::string& group : ControlGroups(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      const int64_t limit = NumberIn(group + file);
      if (limit > 0) bytes = std::min<uint64_t>(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace doppio
