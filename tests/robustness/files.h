#pragma once

#include <string>
#include <utility>
#include <vector>

namespace doppio::test {

// The bytes of a compressed zip archive, from its members' names and bytes.
std::string Deflated(const std::vector<std::pair<std::string, std::string>>& members);

}  // namespace doppio::test
