from bench import *
from evaluators import *
from tracemark.api import *
