"""Every transform. To add one, write its class and name it here."""

from bqfeed.recipes.transform import Transform
from bqfeed.recipes.transforms.columns import Cast, Derive, Drop, Fill, Rename, Select, Set
from bqfeed.recipes.transforms.nesting import Flatten, Nest, Unnest
from bqfeed.recipes.transforms.rows import Deduplicate, Filter, Sort
from bqfeed.recipes.transforms.summaries import Group, Pivot, Unpivot, Window
from bqfeed.recipes.transforms.tables import Join, Union
from bqfeed.recipes.transforms.text import Concat, Extract, Replace, Split

TRANSFORMS: dict[str, type[Transform]] = {
    model.kind(): model
    for model in (
        *(Select, Drop, Rename, Derive, Set, Cast, Fill),
        *(Replace, Split, Extract, Concat),
        *(Filter, Deduplicate, Sort),
        *(Group, Window, Pivot, Unpivot),
        *(Join, Union),
        *(Nest, Unnest, Flatten),
    )
}
