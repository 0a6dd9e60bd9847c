#include "translate/front/front.h"

const tw_form tw_texture_forms[] = {{0}};
