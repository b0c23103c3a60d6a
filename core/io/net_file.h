#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "doppio/proto/doppio.pb.h"

namespace doppio {

// Parses a NetDef in binary or text form, whichever the bytes are. `lines` gets the line that each
// operator starts on, or nothing if the bytes do not tell.
NetDef ParseNet(std::string_view bytes, std::vector<int>* lines = nullptr);

// The same from a file, which errors name.
NetDef ReadNet(const std::string& path, std::vector<int>* lines = nullptr);

// Whether it ends in .pbtxt, .prototxt or .txt.
bool IsTextNetName(const std::string& path);

// Writes text to such a name, and the binary form to any other.
void WriteNet(const std::string& path, const NetDef& net);

}  // namespace doppio
