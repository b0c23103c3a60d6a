#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "doppio/core/io/safetensors.h"

// A checkpoint is a safetensors file of a net's weights and state, whose metadata has the format's
// version and the number of iterations done. Random operators draw by that number, and it is the
// place in the data, so nothing else is needed to continue bit for bit.
//
// That is version 1. In version 2, which several processes write, the file is a manifest with no
// tensors. It names a folder beside it, where each process has put a part.
namespace doppio {

struct Checkpoint {
  int64_t iteration = 0;
  NamedTensors state;
};

// Atomic and synced: after a kill or a failure, the file is the old one or the new one, whole.
void SaveCheckpoint(const std::string& path, const Checkpoint& checkpoint);

// Returns the saved values of the tensors in `like`, mapped and not copied. Fails if the file is no
// checkpoint or is cut off, or unless it holds just those, in the same types and shapes, and any of
// `others`, which other processes load. Takes either version.
Checkpoint LoadCheckpoint(const std::string& path, const NamedTensors& like,
                          const std::set<std::string>& others = {});

// The tensors of the safetensors file at `path`, or if it is a manifest, those of its parts.
NamedTensors ReadSafetensorsOrParts(const std::string& path, const MappedFile& file,
                                    Metadata* metadata = nullptr);

// One process picks the name of the folder: that of the manifest at `path`, or a new one.
std::string PickPartsFolder(const std::string& path);
// Each saves a part, of a later iteration than the manifest's.
void SaveCheckpointPart(const std::string& path, const std::string& folder, int part,
                        const Checkpoint& checkpoint);
// When all have, one replaces the manifest, and then removes the older parts.
void SaveCheckpointManifest(const std::string& path, const std::string& folder, int parts,
                            int64_t iteration);

}  // namespace doppio
