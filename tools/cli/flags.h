#pragma once

#include <gflags/gflags_declare.h>

#include <cstdint>
#include <span>
#include <string>

DECLARE_string(net);
DECLARE_string(init_net);
DECLARE_string(weights);
DECLARE_string(input_file);
DECLARE_string(input);
DECLARE_string(input_dims);
DECLARE_string(input_type);
DECLARE_string(batches);
DECLARE_string(output);
DECLARE_string(output_file);
DECLARE_string(output_folder);
DECLARE_int64(iter);
DECLARE_int64(warmup);
DECLARE_bool(run_individual);
DECLARE_string(trace);
DECLARE_int32(concurrency);
DECLARE_int64(batch_size);
DECLARE_int64(ids_per_example);
DECLARE_bool(json);
DECLARE_bool(markdown);
DECLARE_string(device);
DECLARE_int32(threads);
DECLARE_bool(optimize);
DECLARE_string(db_folder);
DECLARE_string(checkpoint);
DECLARE_int64(checkpoint_every);
DECLARE_bool(resume);
DECLARE_string(loss);
DECLARE_string(output_grad);
DECLARE_string(wrt);
DECLARE_bool(dense);
DECLARE_string(optimizer);
DECLARE_double(learning_rate);
DECLARE_string(output_net);
DECLARE_string(output_init_net);
DECLARE_bool(check);
DECLARE_int32(ranks);
DECLARE_string(plugin);
DECLARE_bool(passes);

namespace doppio::cli {

// Whether the command line set the flag.
bool IsGiven(const char* flag);

// Before gflags parses the words, since it would not suggest the near name, or refuse a second
// list.
void RefuseUnknownFlags(std::span<char* const> words);

// --max_memory, in bytes.
int64_t MaxMemory();

// They would otherwise be silently ignored.
void RefuseOtherCommandsFlags(const std::string& command);

// With the flags of that command, or all if it is none.
std::string HelpText(const std::string& command);

}  // namespace doppio::cli
