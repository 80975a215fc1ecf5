#pragma once

#include "kernels/backward.h"

namespace sluice {

void differentiate_image_resize(Backward& b);
void differentiate_image_crop(Backward& b);
void differentiate_image_flip(Backward& b);

}  // namespace sluice
