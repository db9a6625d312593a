"""The docs as a site: ``sphinx-build -W -c docs . build/site``.

The source is the whole repository, so that a relative link means the same there and on a git host.
"""

from mmossar import __version__

project = 'mmossar'
release = __version__
extensions = ['myst_parser', 'sphinx.ext.autodoc', 'sphinx.ext.napoleon', 'sphinx.ext.viewcode']

root_doc = 'docs/index'
include_patterns = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', 'docs/*.md']
exclude_patterns = ['.*', 'build', 'data', 'work_dirs']  # They can be huge, so are not searched.
myst_heading_anchors = 4
highlight_language = 'text'

autodoc_default_options = {'members': True, 'member-order': 'bysource'}
autodoc_typehints = 'none'
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
napoleon_use_param = False
toc_object_entries_show_parents = 'hide'

html_theme = 'furo'
html_title = f'{project} {release}'
html_extra_path = ['assets/index.html']
html_show_copyright = False
