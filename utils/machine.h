#pragma once

#include <cstdint>
#include <string>

// What the machine, or the container, gives this process. /proc and /sys are looked for in `root`.
namespace doppio {

// The affinity mask, capped by the CPU quotas of the process's control groups.
int64_t UsableCpus(const std::string& root = "/");

// In bytes: the least of the physical memory, those groups' limits and the address-space limit.
int64_t UsableMemory(const std::string& root = "/");

}  // namespace doppio
