"""Commands that train and score the tracker."""
