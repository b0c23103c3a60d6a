#pragma once

#include <string>

// The commands. Each takes the words after its name, which may be empty, and reads the flags.
namespace doppio::cli {

void Run(const std::string& net);
void Bench(const std::string& net);
void Grad(const std::string& net);
void Shard(const std::string& net);
void Check(const std::string& net);
void Draw(const std::string& net);
void Convert(const std::string& in, const std::string& out);
void Ops(const std::string& name);

}  // namespace doppio::cli
