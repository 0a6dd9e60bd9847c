#include "translate/front/front.h"

const tw_form tw_video_forms[] = {{0}};
