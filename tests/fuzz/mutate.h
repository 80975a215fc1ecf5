#pragma once

#include <google/protobuf/message.h>

#include <random>

namespace sluice::fuzz {

using Chance = std::mt19937_64;

// Changes, adds, moves or removes one value somewhere in `message`. New names and parts mostly come
// from elsewhere in it or from `donor`, which gets further than chance would.
void mutate(google::protobuf::Message& message, const google::protobuf::Message& donor,
            Chance& chance);

}  // namespace sluice::fuzz
