#pragma once

#include "kernels/kernel.h"

namespace sluice {

void differentiate_image_resize(Gradient& b);
void differentiate_image_crop(Gradient& b);
void differentiate_image_flip(Gradient& b);

}  // namespace sluice
