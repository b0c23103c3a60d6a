#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "doppio/core/workspace.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio::cli {

// The file that NET or --net names.
std::string NetFile(const std::string& word);

// train.pbtxt goes with train_init.pbtxt.
std::string InitNetBeside(const std::string& net_file);

// Its external outputs, or else the last operator's.
std::vector<std::string> DefaultOutputs(const NetDef& net);

NetOptions OptionsFromFlags();

// Fails now, and not after the work, if a file to be written cannot be, is named twice, or is among
// `sources`, each of which is a list of files. Empty names are passed over.
void RequireDestinations(const std::vector<std::string>& files,
                         const std::vector<std::string>& sources);

// A net and the values that the flags give it, checked against each other.
struct Setup {
  // With `generate`, inputs that are missing are made up.
  explicit Setup(const std::string& file, bool generate = false);

  NetDef def;
  std::map<std::string, Tensor> weights;
  // Narrowed where the net needs it. The first batch lies over --input_file.
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> first_batch;
  // The inputs that had to be narrowed, or that the first batch has narrow already.
  std::set<std::string> narrowed;
  // What the net reads before it writes it, with the label of the first reader; and what it writes.
  std::map<std::string, std::string> read;
  std::set<std::string> written;
};

}  // namespace doppio::cli
